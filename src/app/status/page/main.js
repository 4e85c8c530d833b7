// Asks the server once a second, and says how that went.

import {showCampaigns} from './campaigns.js';
import './explain.js';
import {Interval, Scrape} from './metrics.js';
import {Refusal, describe, request, token} from './server.js';
import {showTraffic} from './traffic.js';
import {announce, byId, toned, write} from './view.js';

const REFRESH_MS = 1000;

/** @type {Scrape | undefined} */
let previous;
/** @type {Record<string, string> | undefined} */
let meanings;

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
  showTraffic(new Interval(previous ?? scrape, scrape), meanings ?? {});
  previous = scrape;
  byId('dashboard').hidden = false;
  byId('dashboard').classList.remove('stale');
  // A server that sheds this call is still there, and its metrics are the news.
  const trouble = await showCampaigns().then(
    obstacle => obstacle && `Not bidding: ${obstacle}.`,
    failure => `The campaigns’ figures are old: ${describe(failure)}`,
  );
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
