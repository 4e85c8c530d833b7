// Each campaign's spend against its budget and pace, with pause and resume.

import {Pager} from './pager.js';
import {call, describe} from './server.js';
import {announce, bar, byId, count, element, money, toned, write} from './view.js';

/**
 * Amounts that come from Redis are null while it cannot be asked.
 * @typedef {object} Campaign
 * @property {string} id
 * @property {string} state
 * @property {boolean} paused
 * @property {number} cpm_micros
 * @property {number | null} total_budget_micros
 * @property {number | null} daily_budget_micros
 * @property {number | null} spent_micros
 * @property {number | null} spent_today_micros
 * @property {number | null} pace_today_micros
 * @property {number | null} held_micros
 * @property {number | null} wins
 */
/** @typedef {{currency: string, count: number, obstacle: string | null, campaigns: Campaign[]}} Listing */

/** @type {Record<string, string>} */
const TONES = {active: 'good', pacing: 'steady', paused: 'wary', unknown: 'bad'};

const pager = new Pager('campaigns-pager', () => act(async () => {}));
/** Rows are kept between refreshes, so that a button stays under the pointer and keeps the focus. */
let rows = /** @type {Map<string, HTMLTableRowElement>} */ (new Map());
let obstacle = '';

/** Gives what keeps the instance from bidding, if anything does. */
export async function showCampaigns() {
  /** @type {Listing | null} */
  const listing = await pager.load(page => call('campaigns/list', page));
  if (!listing) return obstacle;
  const body = byId('campaigns');
  rows = new Map(listing.campaigns.map(({id}) => [id, rows.get(id) ?? newRow(id)]));
  const ordered = [...rows.values()];
  if (ordered.length !== body.children.length || ordered.some((row, index) => row !== body.children[index])) {
    body.replaceChildren(...ordered);
  }
  listing.campaigns.forEach((campaign, index) => fill(ordered[index], campaign, listing.currency));
  byId('campaigns-table').hidden = listing.count === 0;
  const whyEmpty = pager.search
    ? `No campaign’s id contains “${pager.search}”.`
    : 'No campaigns are loaded. “bidloop init” writes a file to start from, and “bidloop call campaigns/reload” reads it.';
  announce('campaigns-empty', listing.count === 0 ? whyEmpty : '');
  return (obstacle = listing.obstacle ?? '');
}

/** @param {() => Promise<unknown>} action */
async function act(action) {
  try {
    await action();
    await showCampaigns();
    announce('campaigns-fault', '');
  } catch (failure) {
    announce('campaigns-fault', describe(failure));
  }
}

/** @param {string} id */
function newRow(id) {
  const button = element('button', '');
  button.onclick = () => act(() => call(button.value, id));
  const row = element('tr', '',
    element('td', '', element('b', '', id), ' ', element('span', 'quiet')),
    element('td', '', element('span', 'badge')),
    element('td', ''), element('td', ''), element('td', 'number'), element('td', '', button));
  ['Today', 'In all', 'Wins'].forEach((label, index) => (row.cells[2 + index].dataset.label = label));
  return row;
}

/**
 * @param {HTMLTableRowElement} row
 * @param {Campaign} campaign
 * @param {string} currency
 */
function fill(row, campaign, currency) {
  const [name, state, today, total, wins, action] = row.cells;
  write(name.children[1], `${money(campaign.cpm_micros, currency)} CPM`);
  write(toned(/** @type {HTMLElement} */ (state.children[0]), TONES[campaign.state] ?? ''), campaign.state);
  const {pace_today_micros: pace, held_micros: held} = campaign;
  today.replaceChildren(...spend(campaign.spent_today_micros, campaign.daily_budget_micros, 0, pace, currency));
  today.title = pace === null ? '' : `An even pace would have spent ${money(pace, currency)} by now.`;
  total.replaceChildren(...spend(campaign.spent_micros, campaign.total_budget_micros, held ?? 0, null, currency));
  total.title = `${money(held, currency)} is held for bids.`;
  write(wins, count(campaign.wins ?? NaN));
  const [button, verb] = [/** @type {HTMLButtonElement} */ (action.children[0]), campaign.paused ? 'Resume' : 'Pause'];
  Object.assign(button, {value: `campaigns/${verb.toLowerCase()}`, ariaLabel: `${verb} ${campaign.id}`});
  write(button, verb);
}

/**
 * @param {number | null} spent
 * @param {number | null} budget
 * @param {number} held
 * @param {number | null} pace
 * @param {string} currency
 */
function spend(spent, budget, held, pace, currency) {
  const figure = money(spent, currency);
  if (!budget) return [figure, element('span', 'quiet', pace === null ? '' : ` against a pace of ${money(pace, currency)}`)];
  const shares = {filled: (spent ?? 0) / budget, held: held / budget, mark: pace === null ? undefined : pace / budget};
  return [figure, element('span', 'quiet', ` of ${money(budget, currency)}`), bar(shares)];
}
