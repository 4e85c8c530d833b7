// Which campaigns would bid on a pasted request, and what stops the others.

import {exactMoney} from './format.js';
import {Pager} from './pager.js';
import {call, describe, request} from './server.js';
import {addressOf} from './standing.js';
import {announce, byId, clash, element, inputById, prose, showList, toned} from './view.js';

/** @typedef {{imp: string, campaign: string, creative: string, deal: string | null, cpm_micros: number}} Bid */
/** @typedef {{bids: boolean, reason: string | null, meaning: string | null, wants?: string, has?: string, rival?: string}} Verdict */
/** @typedef {Verdict & {id: string, markets: (Verdict & {imp: string, market: string})[]}} Campaign */
/** @typedef {{bids: Bid[], count: number, currency: string, campaigns: Campaign[]}} Explanation */

const MOST_MARKETS_SHOWN = 10;

const input = inputById('request');
const exchange = inputById('explain-exchange');
const pager = new Pager('verdicts-pager', explain);

byId('explain').onsubmit = event => {
  event.preventDefault();
  explain();
};
byId('example').onclick = async () => {
  try {
    input.value = await request('status/files/request.json');
    await explain();
  } catch (failure) {
    withdraw(describe(failure));
  }
};
// A verdict is about the text that was judged, and goes when that changes.
input.oninput = () => withdraw('');
exchange.onchange = () => withdraw('');

/** @param {string[]} names of the bid keys. Each exchange has its own profile, so a verdict depends on it. */
export function offerExchanges(names) {
  if (names.join() === [...exchange.children].map(option => option.textContent).join()) return;
  exchange.replaceChildren(...names.map(name => new Option(name, name)));
  byId('explain-from').hidden = names.length < 2;
}

/** @param {string} fault */
function withdraw(fault) {
  byId('explanation').hidden = true;
  announce('explain-fault', fault);
}

async function explain() {
  // As text, so that the server judges the very bytes that were pasted.
  const judged = input.value;
  const sender = exchange.value;
  const isCurrent = () => input.value === judged && exchange.value === sender;
  try {
    /** @type {Explanation | null} */
    const answer = await pager.load(page => call('bidder/explain', judged, page, sender || null));
    if (!answer || !isCurrent()) return;
    showList('winners', answer.bids.map(bid => bidItem(bid, answer.currency)), 'No bid.');
    showList('verdicts', answer.campaigns.map(campaignItem), 'There is no such campaign.');
    byId('explanation').hidden = false;
    announce('explain-fault', '');
  } catch (failure) {
    if (isCurrent()) withdraw(describe(failure));
  }
}

/**
 * @param {Bid} bid
 * @param {string} currency
 */
function bidItem({imp, campaign, creative, deal, cpm_micros: cpm}, currency) {
  const terms = ` bids a CPM of ${exactMoney(cpm, currency)} on impression ${imp}${deal ? `, deal ${deal},` : ''} with ${creative}.`;
  return element('li', '', element('span', '', element('b', '', campaign), terms));
}

/** @param {Campaign} campaign */
function campaignItem({id, bids, reason, markets}) {
  const details = markets.slice(0, MOST_MARKETS_SHOWN).flatMap(({imp, market, meaning, wants, has, rival}) => {
    const place = markets.length > 1 ? `Impression ${imp}, ${market}: ` : '';
    const verdict = element('span', 'quiet', place, ...prose(meaning ?? 'The campaign bids.'));
    return [verdict, clash({'Campaign': wants, 'Request': has, 'Outbid by': rival})];
  });
  if (markets.length > MOST_MARKETS_SHOWN) details.push(element('span', 'quiet', `And ${markets.length - MOST_MARKETS_SHOWN} more.`));
  const link = Object.assign(element('a', 'name', id), {href: addressOf(id)});
  const badge = toned(element('span', 'badge', reason ?? 'bids'), bids ? 'good' : '');
  return element('li', '', element('span', '', link), element('span', '', badge), ...details);
}
