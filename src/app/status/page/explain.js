// Which campaigns would bid on a pasted request, and what stops the others.

import {Pager} from './pager.js';
import {call, describe, request} from './server.js';
import {announce, byId, element, money, toned} from './view.js';

/** @typedef {{imp: string, campaign: string, creative: string, deal: string | null, cpm_micros: number}} Bid */
/** @typedef {{bids: boolean, reason: string | null, meaning: string | null}} Verdict */
/** @typedef {Verdict & {id: string, markets: (Verdict & {imp: string, market: string})[]}} Campaign */
/** @typedef {{bids: Bid[], count: number, campaigns: Campaign[]}} Explanation */

const MOST_MARKETS_SHOWN = 10;

const input = /** @type {HTMLTextAreaElement} */ (byId('request'));
const pager = new Pager('verdicts-pager', () => explain(async () => {}));

byId('explain').onsubmit = event => {
  event.preventDefault();
  explain(async () => {});
};
byId('example').onclick = () => explain(async () => (input.value = await request('status/files/request.json')));

/** @param {() => Promise<unknown>} prepare */
async function explain(prepare) {
  try {
    await prepare();
    // As text, so that the server judges the very bytes that were pasted.
    /** @type {Explanation | null} */
    const answer = await pager.load(page => call('bidder/explain', input.value, page));
    if (!answer) return;
    byId('winners').replaceChildren(...(answer.bids.length ? answer.bids.map(showBid) : [element('li', '', 'No bid.')]));
    byId('verdicts').replaceChildren(...answer.campaigns.map(showCampaign));
    byId('explanation').hidden = false;
    announce('explain-fault', '');
  } catch (failure) {
    byId('explanation').hidden = true;
    announce('explain-fault', describe(failure));
  }
}

/** @param {Bid} bid */
function showBid({imp, campaign, creative, deal, cpm_micros: cpm}) {
  const terms = ` bids a CPM of ${money(cpm)} on impression ${imp}${deal ? `, deal ${deal},` : ''} with ${creative}.`;
  return element('li', '', element('span', '', element('b', '', campaign), terms));
}

/** @param {Campaign} campaign */
function showCampaign({id, bids, reason, meaning, markets}) {
  const details = markets.length === 1 ? [meaning ?? ''] : markets.slice(0, MOST_MARKETS_SHOWN)
    .map(verdict => `Impression ${verdict.imp}, ${verdict.market}: ${verdict.meaning ?? 'It bids.'}`);
  if (markets.length > MOST_MARKETS_SHOWN) details.push(`And ${markets.length - MOST_MARKETS_SHOWN} more.`);
  const badge = toned(element('span', 'badge', reason ?? 'bids'), bids ? 'good' : '');
  return element('li', '', element('b', '', id), element('span', '', badge), ...details.map(line => element('span', 'quiet', line)));
}
