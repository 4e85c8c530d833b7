// Where a campaign stands, as both the list and its own view show it.

import {exactMoney, money} from './format.js';
import {bar, element, toned, write} from './view.js';

/**
 * A campaign as campaigns/list gives it. Amounts from the ledger are null while that cannot be read.
 * @typedef {object} Campaign
 * @property {string} id
 * @property {string | null} name
 * @property {string | null} advertiser
 * @property {string | null} note
 * @property {string} state
 * @property {boolean} paused
 * @property {number} cpm_micros
 * @property {string | null} start
 * @property {string | null} end
 * @property {string | null} day
 * @property {number | null} total_budget_micros
 * @property {number | null} daily_budget_micros
 * @property {number | null} spent_micros
 * @property {number | null} spent_today_micros
 * @property {number | null} pace_today_micros
 * @property {number | null} held_micros
 * @property {{shortfall_micros: number | null, advice: string[]} | null} held
 * @property {number | null} wins
 * @property {number | null} impressions
 */

/** @type {Record<string, {tone: string, meaning: string}>} */
export const STATES = {
  active: {tone: 'good', meaning: 'It bids on the requests that it fits.'},
  pacing: {tone: 'steady', meaning: 'It is spreading its budget over the time that is left, and waits.'},
  held: {tone: 'wary', meaning: 'The rest of its budget is held for bids that may yet win.'},
  spent: {tone: '', meaning: 'Its budget is spent.'},
  paused: {tone: 'wary', meaning: 'It makes no bids until it is resumed.'},
  scheduled: {tone: '', meaning: 'Its flight has not begun.'},
  ended: {tone: '', meaning: 'Its flight is over.'},
  unknown: {tone: 'bad', meaning: 'Its spend cannot be read.'},
};

/** @param {string} id */
export const addressOf = id => `#campaign?${new URLSearchParams({id})}`;

/**
 * @param {HTMLElement} badge
 * @param {string} state
 */
export function showState(badge, state) {
  write(toned(badge, STATES[state].tone), state);
  badge.title = STATES[state].meaning;
}

/**
 * What follows today's spend: the budget, the pace, and a bar.
 * @param {Campaign} campaign
 * @param {string} currency
 */
export function againstToday(campaign, currency) {
  const {daily_budget_micros: budget, pace_today_micros: pace} = campaign;
  if (!budget) return [element('span', 'quiet', pace ? `against a pace of ${money(pace, currency)}` : '')];
  const shares = {filled: (campaign.spent_today_micros ?? 0) / budget, mark: pace === null ? undefined : pace / budget};
  return [element('span', 'quiet', `of ${exactMoney(budget, currency)}`), bar(shares)];
}

/**
 * What follows the whole spend: the budget, and a bar with the held money.
 * @param {Campaign} campaign
 * @param {string} currency
 */
export function againstTotal(campaign, currency) {
  const budget = campaign.total_budget_micros;
  if (!budget) return [];
  const shares = {filled: (campaign.spent_micros ?? 0) / budget, held: (campaign.held_micros ?? 0) / budget};
  return [element('span', 'quiet', `of ${exactMoney(budget, currency)}`), bar(shares)];
}
