// One campaign's own view: its spend, where that went, why it does not bid more, and what has been changed.

import {showDays} from './days.js';
import {openEdit, showAmounts} from './edit.js';
import {count, exactMoney, moment, money, percent} from './format.js';
import {Pause} from './pause.js';
import {reportTable} from './reports.js';
import {call, describe, wasRefused} from './server.js';
import {STATES, againstToday, againstTotal, showState} from './standing.js';
import {announce, byId, clash, element, prose, shareItem, show, showList, tile, write} from './view.js';

/** @typedef {import('./standing.js').Campaign & {currency: string}} Campaign */
/** @typedef {import('./reports.js').Figures} Figures */
/** @typedef {{reason: string, count: number, meaning: string, wants: string | null, has: {value: string, count: number}[]}} Reason */
/**
 * @typedef {object} Why
 * @property {number} sampled
 * @property {number} would_bid
 * @property {Reason[]} details
 * @property {{campaign: string, count: number}[]} rivals
 * @property {{on_course: boolean | null, summary: string}} delivery
 */
/** @typedef {{time: string, source: string, change: string, keys: {key: string, from: string | null, to: string | null}[]}} Change */

const TOP = 10;
const FIRST_CHANGES = 5;
const MOST_CHANGES = 1000;

/**
 * @param {URLSearchParams} parameters
 * @param {AbortSignal} left
 */
export function openCampaign(parameters, left) {
  const view = new CampaignView(parameters.get('id') ?? '', left);
  return [
    {everyMs: 1000, run: () => view.refreshStanding()},
    {everyMs: 5000, run: () => view.refreshDays()},
    {everyMs: 5000, run: () => view.refreshTops()},
    {everyMs: 5000, run: () => view.refreshWhy()},
    {everyMs: 5000, run: () => view.refreshHistory()},
  ];
}

class CampaignView {
  #id;
  #left;
  #pause;
  #changesWanted = FIRST_CHANGES;
  #latestStanding = 0;
  /** @type {Figures | undefined} */
  #total;

  /**
   * @param {string} id
   * @param {AbortSignal} left
   */
  constructor(id, left) {
    this.#id = id;
    this.#left = left;
    this.#pause = new Pause(id, () => this.#refreshSoon());
    byId('campaign-pause').replaceChildren(this.#pause.outcome, this.#pause.button);
    openEdit(id, left, () => this.#refreshSoon());

    // Nothing of the campaign that was open before may pass for this one's.
    byId('campaign-parts').hidden = true;
    announce('campaign-fault', '');
    announce('delivery', '');
    for (const part of ['days', 'days-table', 'top-sites', 'top-creatives', 'why', 'why-sample', 'history']) {
      byId(part).replaceChildren();
    }
    byId('sites-report').setAttribute('href', `#reports?${new URLSearchParams({campaign: id, by: 'site', from: ''})}`);
    byId('creatives-report').setAttribute('href', `#reports?${new URLSearchParams({campaign: id, by: 'creative', from: ''})}`);
    byId('older').onclick = () => {
      this.#changesWanted = Math.min(MOST_CHANGES, this.#changesWanted * 4);
      this.#refreshSoon();
    };
  }

  /** Failures are left for the regular refreshes to meet and report. */
  #refreshSoon() {
    Promise.allSettled([this.refreshStanding(), this.refreshHistory(), this.refreshDays(), this.refreshWhy()]);
  }

  async refreshStanding() {
    const turn = ++this.#latestStanding;
    /** @type {Campaign} */
    let campaign;
    try {
      campaign = await call('campaigns/spend', this.#id);
    } catch (failure) {
      if (!wasRefused(failure) || this.#left.aborted) throw failure;
      byId('campaign-parts').hidden = true;
      announce('campaign-fault', describe(failure));
      return;
    }
    // An answer that was overtaken may be from before a pause or an edit.
    if (this.#left.aborted || turn !== this.#latestStanding) return;
    showStanding(campaign, this.#total);
    showAmounts(campaign, campaign.currency);
    this.#pause.update(campaign);
    announce('campaign-fault', '');
    byId('campaign-parts').hidden = false;
  }

  async refreshDays() {
    const plan = await this.#ask('campaigns/plan', this.#id);
    if (plan) showDays(plan);
  }

  async refreshTops() {
    for (const key of ['creative', 'site']) {
      const report = await this.#ask('campaigns/report', {campaign: this.#id, by: [key], top: TOP});
      if (!report) return;
      this.#total = report.total;
      show(byId(`top-${key}s`), reportTable(report, ['Wins', 'Spent', 'Clicks', 'Conversions']));
    }
  }

  async refreshWhy() {
    const why = await this.#ask('campaigns/why', this.#id);
    if (why) showWhy(why);
  }

  async refreshHistory() {
    /** @type {{changes: Change[], next: number | null} | null} */
    const history = await this.#ask('campaigns/history', {campaign: this.#id, limit: this.#changesWanted});
    if (!history) return;
    showList('history', history.changes.map(changeItem), 'Nothing has been changed.');
    byId('older').hidden = history.next === null || this.#changesWanted === MOST_CHANGES;
  }

  /**
   * Gives null if the view has been left, or if there is no such campaign, which `refreshStanding` says.
   * @param {string} name
   * @param {unknown} parameter
   */
  async #ask(name, parameter) {
    try {
      const answer = await call(name, parameter);
      return this.#left.aborted ? null : answer;
    } catch (failure) {
      if (wasRefused(failure) && byId('campaign-parts').hidden) return null;
      throw failure;
    }
  }
}

/**
 * @param {Campaign} campaign
 * @param {Figures | undefined} total of its reports, once one has come
 */
function showStanding(campaign, total) {
  const {currency, start, end} = campaign;
  const name = campaign.name ?? campaign.id;
  document.title = `${name} · bidloop`;
  write(byId('campaign-name'), name);
  const flight = [start && `from ${moment(start)}`, end && `until ${moment(end)}`].filter(Boolean).join(' ');
  const facts = [campaign.advertiser, campaign.name && campaign.id, flight, campaign.note];
  write(byId('campaign-facts'), facts.filter(Boolean).join(' · '));
  showState(byId('campaign-state'), campaign.state);
  write(byId('campaign-meaning'), campaign.state === 'active' ? '' : STATES[campaign.state].meaning);
  show(byId('campaign-tiles'),
    tile('Spent today', money(campaign.spent_today_micros, currency), ...againstToday(campaign, currency)),
    tile('Spent in all', money(campaign.spent_micros, currency), ...againstTotal(campaign, currency)),
    tile('Wins in all', count(campaign.wins), `bidding ${exactMoney(campaign.cpm_micros, currency)} CPM`),
    tile('Clicks in all', count(total?.clicks ?? null), total ? conversionsOf(total, currency) : ''));

  const lines = [
    `${money(campaign.held_micros, currency)} is set aside for bids that may yet win. It counts against the budget ` +
    'until the exchange reports a result, or the time for that has passed. What did not win is then free again.',
  ];
  if (campaign.held?.shortfall_micros) {
    lines.push(`At this rate, holding it leaves about ${money(campaign.held.shortfall_micros, currency)} unspent.`);
  }
  lines.push(...(campaign.held?.advice ?? []));
  show(byId('held'), ...lines.map(line => element('p', '', ...prose(line))));
}

/**
 * @param {Figures} total
 * @param {string} currency
 */
function conversionsOf({conversions, conversion_value_micros: value}, currency) {
  return `${count(conversions)} ${conversions === 1 ? 'conversion' : 'conversions'}, worth ${money(value, currency)}`;
}

/** @param {Why} why */
function showWhy({sampled, would_bid: wouldBid, details, rivals, delivery}) {
  const tone = delivery.on_course ? 'good' : 'wary';
  announce('delivery', delivery.summary, delivery.on_course === null ? '' : tone);
  write(byId('why-sample'), sampled ? `From a sample of ${count(sampled)} recent requests.` : '');
  const bids = {reason: 'would bid', count: wouldBid, meaning: 'The campaign fits, and comes first.', wants: null, has: []};
  const items = (wouldBid ? [bids, ...details] : details).map(detail => {
    const values = detail.reason === 'outbid'
      ? {'Outbid by': rivals.map(rival => `${rival.campaign} (${count(rival.count)})`).join(', ')}
      : {Requests: detail.has.map(seen => `${seen.value} (${count(seen.count)})`).join(', ')};
    const share = detail.count / sampled;
    const parts = {name: detail.reason, figures: percent(share), meaning: detail.meaning, share};
    return shareItem(parts, clash({Campaign: detail.wants, ...values}));
  });
  showList('why', items, 'No recent request has reached this instance, so there are no reasons to count.');
}

/** @param {Change} change */
function changeItem({time, source, change, keys}) {
  const what = `${change[0].toUpperCase()}${change.slice(1)} ${source === 'file' ? 'by the file' : 'by a call'}`;
  const lines = keys.map(({key, from, to}) => element('span', 'quiet', `${key}: ${from ?? 'none'} → ${to ?? 'none'}`));
  return element('li', '', element('b', '', what), element('span', 'quiet', moment(time)), ...lines);
}
