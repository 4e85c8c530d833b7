// Shows the view that the address names, and keeps it and the server's health up to date.

import {openCampaign} from './campaign.js';
import {openCampaigns} from './campaigns.js';
import {checkHealth, showLocked, showNoContact, showViewFailure} from './health.js';
import {openReports} from './reports.js';
import {Refusal, token} from './server.js';
import {byId, inputById} from './view.js';

/**
 * Opening a view gives the jobs that keep it fresh. A job asks the server, and shows the answer unless the view has
 * been left meanwhile.
 * @typedef {{everyMs: number, run: () => Promise<unknown>}} Job
 * @typedef {(parameters: URLSearchParams, left: AbortSignal) => Job[]} Opener
 */

/** @type {Record<string, Opener>} */
const VIEWS = {campaigns: openCampaigns, campaign: openCampaign, reports: openReports, server: () => []};
const RETRY_MS = 1000;
/** After a slow answer a job rests this many times as long, to spare the server, but for no more of its intervals. */
const REST_FACTOR = 3;

let session = new AbortController();
let view = new AbortController();

byId('sign-in').onsubmit = event => {
  event.preventDefault();
  token.set(inputById('token').value.trim());
  inputById('token').value = '';
  byId('sign-in').hidden = true;
  start();
};
window.onhashchange = () => {
  openView();
  byId('dashboard').focus({preventScroll: true});
  scrollTo(0, 0);
};
start();

function start() {
  session = new AbortController();
  repeat({everyMs: RETRY_MS, run: checkHealth}, session.signal, showNoContact);
  openView();
}

/** An address ends as in `#campaign?id=shoes`. */
function openView() {
  view.abort();
  view = new AbortController();
  const [, wanted, query] = location.hash.match(/^#(\w+)\??(.*)/) ?? [];
  const name = Object.hasOwn(VIEWS, wanted) ? wanted : 'campaigns';
  for (const each of Object.keys(VIEWS)) {
    byId(`view-${each}`).hidden = each !== name;
  }
  for (const link of document.querySelector('nav')?.querySelectorAll('a') ?? []) {
    const isCurrent = link.hash.startsWith(`#${name}`);
    link.setAttribute('aria-current', String(isCurrent));
    if (isCurrent) document.title = `${link.text} · bidloop`;
  }
  document.body.dataset.view = name;

  /** @type {Map<Job, unknown>} */
  const failures = new Map();
  showViewFailure(null);
  for (const job of VIEWS[name](new URLSearchParams(query), view.signal)) {
    repeat(job, view.signal, failure => {
      failures.set(job, failure);
      showViewFailure([...failures.values()].find(Boolean));
    });
  }
}

/**
 * @param {Job} job
 * @param {AbortSignal} stop
 * @param {(failure: unknown) => void} report hears after each run what it threw, or null
 */
async function repeat(job, stop, report) {
  while (!stop.aborted) {
    const began = performance.now();
    const failure = await job.run().then(() => null, thrown => thrown);
    if (stop.aborted) return;
    if (failure instanceof Refusal && failure.status === 401) return askForToken();
    report(failure);
    const restMs = REST_FACTOR * Math.min(job.everyMs, performance.now() - began);
    await new Promise(resolve => setTimeout(resolve, failure ? RETRY_MS : Math.max(job.everyMs, restMs)));
    // A hidden tab gets no frames, and so costs the server nothing.
    await new Promise(requestAnimationFrame);
  }
}

function askForToken() {
  session.abort();
  view.abort();
  showLocked();
  byId('dashboard').hidden = true;
  byId('sign-in').hidden = false;
  byId('wrong-token').hidden = token.get() === null;
  byId('token').focus();
}
