// The badge and the banner above every view: whether the server is well, and if not, why.

import {offerExchanges} from './explain.js';
import {count, sentence} from './format.js';
import {Interval, Scrape} from './metrics.js';
import {call, describe, request} from './server.js';
import {showTraffic} from './traffic.js';
import {announce, byId, toned, write} from './view.js';

/** @typedef {{cause: string, message: string, stops_bids: boolean}} Trouble */
/** @typedef {{version: string, bid_url: string, exchanges: string[], simulate: string}} About */

/** A frozen server keeps its connections open, so nothing fails: its answer just does not come. */
const SILENT_AFTER_MS = 3000;
/** Rejections stay in the banner for this long, to be read. */
const RECENT_SECONDS = 10;

/** The scrapes of the recent seconds, oldest first. */
let scrapes = /** @type {Scrape[]} */ ([]);
/** @type {import('./traffic.js').Meanings | undefined} */
let meanings;
/** What the server has said of itself, or what its silence does. */
let verdict = {word: 'Connecting', tone: '', lines: /** @type {string[]} */ ([]), isStale: false};
/** @type {unknown} */
let viewFailure = null;

export async function checkHealth() {
  const timer = setTimeout(() => showSilence('The server is not answering. It may be frozen, or cut off.'), SILENT_AFTER_MS);
  try {
    if (scrapes.length === 0) {
      showAbout(JSON.parse(await request('status/instance/about.json')));
      meanings = {
        reasons: JSON.parse(await request('status/files/reasons.json')),
        rejections: JSON.parse(await request('status/files/rejections.json')),
      };
    }
    const scrape = new Scrape(await request('metrics?campaigns=no'));
    const last = new Interval(scrapes.at(-1) ?? scrape, scrape);
    scrapes = [...scrapes.filter(({seconds}) => seconds > scrape.seconds - RECENT_SECONDS), scrape];
    if (meanings) showTraffic(last, meanings);
    byId('welcome').hidden = scrape.sum('http_requests_total', {route: '/bid'}) > 0;
    byId('dashboard').hidden = false;
    /** @type {{troubles: Trouble[]}} */
    const {troubles} = await call('server/health');
    judge(troubles, new Interval(scrapes[0], scrape));
  } finally {
    clearTimeout(timer);
  }
}

/**
 * @param {Trouble[]} troubles
 * @param {Interval} recent
 */
function judge(troubles, recent) {
  const lines = troubles.map(trouble => sentence(trouble.message));
  // Any open port gets stray requests. It is a trouble when they outnumber the good ones.
  const served = recent.rate('bids_total') + recent.rate('no_bids_total');
  if (recent.rate('rejected_total') > served) {
    const rejected = count(recent.now.sum('rejected_total'));
    lines.push(`Most of what exchanges send is being rejected (${rejected} so far). The Server view has the causes.`);
  }
  if (troubles.some(trouble => trouble.stops_bids)) {
    verdict = {word: 'Not bidding', tone: 'bad', lines, isStale: false};
  } else if (lines.length > 0) {
    verdict = {word: 'Impaired', tone: 'wary', lines, isStale: false};
  } else {
    verdict = {word: 'Live', tone: 'good', lines, isStale: false};
  }
  showVerdict();
}

/** @param {unknown} failure of `checkHealth`, or null */
export function showNoContact(failure) {
  if (!failure) return;
  scrapes = [];
  showSilence(describe(failure));
}

/** @param {string} cause */
function showSilence(cause) {
  verdict = {word: 'No contact', tone: 'bad', lines: [`${cause} These figures are old; the page keeps trying.`], isStale: true};
  showVerdict();
}

export function showLocked() {
  verdict = {word: 'Locked', tone: '', lines: [], isStale: true};
  showVerdict();
}

/** @param {unknown} failure what keeps the view from being fresh, if anything does */
export function showViewFailure(failure) {
  viewFailure = failure;
  showVerdict();
}

function showVerdict() {
  const lines = [...verdict.lines];
  if (viewFailure && !verdict.isStale) {
    const cause = describe(viewFailure);
    lines.push(`Some figures below are old or missing. ${lines.includes(cause) ? '' : cause}`);
  }
  write(toned(byId('health'), verdict.tone), verdict.word);
  announce('trouble', lines.join('\n'), verdict.tone === 'bad' ? 'bad' : 'wary');
  byId('dashboard').classList.toggle('stale', verdict.isStale);
}

/** @param {About} about */
function showAbout(about) {
  write(byId('host'), `${location.host} · ${about.version}`);
  write(byId('bid-url'), about.bid_url);
  write(byId('try-curl'), `curl${about.exchanges.length > 0 ? ' --oauth2-bearer KEY' : ''} -d @request.json ${about.bid_url}`);
  write(byId('try-simulate'), about.simulate);
  offerExchanges(about.exchanges);
}
