// The list of campaigns. The server searches, filters and sorts it, so each of those covers all campaigns.

import {count, daysAgo, exactMoney, money, percent} from './format.js';
import {Pager} from './pager.js';
import {Pause} from './pause.js';
import {call} from './server.js';
import {STATES, addressOf, againstToday, againstTotal, showState} from './standing.js';
import {announce, byId, element, inputById, show, tile, write} from './view.js';

/** @typedef {import('./standing.js').Campaign} Campaign */
/** @typedef {{currency: string, count: number, campaigns: Campaign[]}} Listing */

const TOTALS_DAYS = 30;

const body = byId('campaign-rows');
const stateFilter = inputById('state-filter');
const sortButtons = byId('campaigns-table').querySelectorAll('button');
const pager = new Pager('campaigns-pager', () => {
  isNewQuestion = true;
  refreshSoon();
});
let order = {sort: 'cpm', descending: true};
let isNewQuestion = true;
/** Rows are kept between refreshes, so that a button stays under the pointer and keeps the focus. */
let rows = /** @type {Map<string, Row>} */ (new Map());

stateFilter.append(...Object.keys(STATES).map(state => new Option(state)));
stateFilter.onchange = () => pager.turnTo(0);
for (const button of sortButtons) {
  button.onclick = () => {
    const isFigure = button.value !== 'name' && button.value !== 'state';
    order = {sort: button.value, descending: order.sort === button.value ? !order.descending : isFigure};
    pager.turnTo(0);
  };
}

export function openCampaigns() {
  isNewQuestion = true;
  return [{everyMs: 1000, run: refresh}, {everyMs: 3000, run: showTotals}];
}

/** A failure is left for the next regular refresh to meet and report. */
function refreshSoon() {
  refresh().catch(() => {});
}

async function refresh() {
  // Highest CPM first is the server's own order, for which it reads only one page from the ledger.
  const sorting = order.sort === 'cpm' && order.descending ? {} : order;
  /** @type {Listing | null} */
  const listing = await pager.load(page => call('campaigns/list', {...page, ...sorting, state: stateFilter.value || null}));
  if (!listing) return;
  // Rows stay where they are while somebody aims at a button.
  const isAiming = body.querySelector('button:hover') && listing.campaigns.every(({id}) => rows.has(id));
  if (isNewQuestion || !isAiming) arrange(listing.campaigns);
  isNewQuestion = false;
  for (const campaign of listing.campaigns) {
    rows.get(campaign.id)?.fill(campaign, listing.currency);
  }
  for (const button of sortButtons) {
    const direction = order.descending ? 'descending' : 'ascending';
    button.parentElement?.setAttribute('aria-sort', button.value === order.sort ? direction : 'none');
  }
  byId('campaigns-table').hidden = rows.size === 0;
  byId('campaigns-key').hidden = rows.size === 0;
  announce('campaigns-empty', rows.size === 0 ? whyEmpty() : '', '');
}

/** @param {Campaign[]} campaigns */
function arrange(campaigns) {
  rows = new Map(campaigns.map(({id}) => [id, rows.get(id) ?? new Row(id)]));
  const ordered = [...rows.values()].map(row => row.element);
  if (ordered.length === body.children.length && ordered.every((row, index) => row === body.children[index])) return;
  const focused = /** @type {HTMLElement | null} */ (body.querySelector(':focus'));
  body.replaceChildren(...ordered);
  focused?.focus({preventScroll: true});
}

function whyEmpty() {
  const kind = stateFilter.value ? `${stateFilter.value} campaign` : 'campaign';
  if (pager.search) return `No ${kind} has “${pager.search}” in its name, advertiser or id.`;
  if (stateFilter.value) return `No campaign is ${stateFilter.value}.`;
  return 'No campaigns are loaded. “bidloop init” writes a file to start from, and “bidloop call campaigns/reload” reads it.';
}

async function showTotals() {
  /** @type {import('./reports.js').Report} */
  const {total, currency} = await call('campaigns/report', {from: daysAgo(TOTALS_DAYS - 1), by: []});
  const perWin = (/** @type {string} */ note) => (total.wins > 0 ? note : '');
  show(byId('totals'),
    tile(`Spent in ${TOTALS_DAYS} days`, money(total.spent_micros, currency), perWin(`${money(total.average_cpm_micros, currency)} average CPM`)),
    tile(`Wins in ${TOTALS_DAYS} days`, count(total.wins), `of ${count(total.bids)} bids`),
    tile(`Clicks in ${TOTALS_DAYS} days`, count(total.clicks), perWin(`${percent(total.clicks / total.wins)} of wins`)),
    tile(`Conversions in ${TOTALS_DAYS} days`, count(total.conversions), `worth ${money(total.conversion_value_micros, currency)}`));
}

class Row {
  #link = element('a', 'name');
  #owner = element('div', 'quiet');
  #state = element('span', 'badge');
  #cpm = cell('number', 'Bid CPM');
  #today = cell('spend', 'Today');
  #total = cell('spend', 'In all');
  #wins = cell('number', 'Wins in all');
  #pause;

  /** @param {string} id */
  constructor(id) {
    this.#link.href = addressOf(id);
    this.#pause = new Pause(id, refreshSoon);
    this.element = element('tr', '',
      element('td', '', this.#link, this.#owner, this.#pause.outcome),
      element('td', '', this.#state),
      this.#cpm, this.#today, this.#total, this.#wins,
      element('td', '', this.#pause.button));
  }

  /**
   * @param {Campaign} campaign
   * @param {string} currency
   */
  fill(campaign, currency) {
    write(this.#link, campaign.name ?? campaign.id);
    write(this.#owner, [campaign.advertiser, campaign.name && campaign.id].filter(Boolean).join(' · '));
    showState(this.#state, campaign.state);
    write(this.#cpm, exactMoney(campaign.cpm_micros, currency));
    show(this.#today, `${money(campaign.spent_today_micros, currency)} `, ...againstToday(campaign, currency));
    const held = element('span', 'quiet held', campaign.held_micros ? `${money(campaign.held_micros, currency)} held` : '');
    show(this.#total, held, `${money(campaign.spent_micros, currency)} `, ...againstTotal(campaign, currency));
    write(this.#wins, count(campaign.wins));
    this.#pause.update(campaign);
  }
}

/**
 * @param {string} className
 * @param {string} label stands in for the column's heading on a narrow screen
 */
function cell(className, label) {
  const made = element('td', className);
  made.dataset.label = label;
  return made;
}
