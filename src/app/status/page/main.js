// Asks the server once a second, and says how that went.

import {showCampaigns} from './campaigns.js';
import './explain.js';
import {Interval, Scrape} from './metrics.js';
import {Refusal, describe, request, token} from './server.js';
import {showTraffic} from './traffic.js';
import {announce, byId, toned, write} from './view.js';

const REFRESH_MS = 1000;
/** Long enough to be read, and to bridge the pauses between refused calls. */
const SHOW_REFUSAL_SECONDS = 10;
const REFUSING =
  'Rows are being refused: the disk, the journal or its queue is full, so notices and logs may be lost. ' +
  'Free space, or bring PostgreSQL back.';

/** @type {Scrape | undefined} */
let previous;
/** @type {Record<string, string> | undefined} */
let meanings;
let refusedAt = -Infinity;

const tokenInput = /** @type {HTMLInputElement} */ (byId('token'));
byId('sign-in').onsubmit = event => {
  event.preventDefault();
  token.set(tokenInput.value.trim());
  tokenInput.value = '';
  byId('sign-in').hidden = true;
  watch();
};
write(byId('host'), location.host);
watch();

/** Goes on until the server wants a token. */
async function watch() {
  for (;;) {
    try {
      await refresh();
    } catch (failure) {
      previous = undefined;
      if (failure instanceof Refusal && failure.status === 401) return askForToken();
      showHealth('No contact', 'bad', `${describe(failure)} These figures are old; the page keeps trying.`);
      byId('dashboard').classList.add('stale');
    }
    await new Promise(resolve => setTimeout(resolve, REFRESH_MS));
    // A hidden tab gets no frames, and so costs the server nothing.
    await new Promise(requestAnimationFrame);
  }
}

async function refresh() {
  const scrape = new Scrape(await request('metrics?campaigns=no'));
  meanings ??= JSON.parse(await request('status/files/reasons.json'));
  const interval = new Interval(previous ?? scrape, scrape);
  showTraffic(interval, meanings ?? {});
  if (interval.rate('rows_refused_total') > 0) refusedAt = scrape.seconds;
  previous = scrape;
  byId('dashboard').hidden = false;
  byId('dashboard').classList.remove('stale');
  // A server that sheds this call is still there, and its metrics are the news.
  const ofCampaigns = await showCampaigns().then(
    obstacle => obstacle && `Not bidding: ${obstacle}.`,
    failure => `The campaigns’ figures are old: ${describe(failure)}`,
  );
  const trouble = [scrape.seconds - refusedAt < SHOW_REFUSAL_SECONDS && REFUSING, ofCampaigns].filter(Boolean).join(' ');
  showHealth(trouble ? 'Impaired' : 'Live', trouble ? 'wary' : 'good', trouble);
}

function askForToken() {
  showHealth('Locked', '', '');
  byId('dashboard').hidden = true;
  byId('sign-in').hidden = false;
  byId('wrong-token').hidden = token.get() === null;
  tokenInput.focus();
}

/**
 * @param {string} word
 * @param {string} tone
 * @param {string} trouble
 */
function showHealth(word, tone, trouble) {
  write(toned(byId('health'), tone), word);
  toned(byId('trouble'), tone);
  announce('trouble', trouble);
}
