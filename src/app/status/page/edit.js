// Changing a campaign's bid and budgets. Only what was changed is sent, and only once it has been confirmed.

import {exactMoney, money} from './format.js';
import {call, describe, wasRefused} from './server.js';
import {announce, byId, element, inputById, show, write} from './view.js';

/** @typedef {import('./standing.js').Campaign} Campaign */
/** @typedef {(typeof FIELDS)[number]} Field */
/** @typedef {{field: Field, from: number | null, to: number | null}} Change amounts in micros */

const FIELDS = /** @type {const} */ ([
  {key: 'cpm', name: 'Bid CPM', amount: 'cpm_micros', spent: null},
  {key: 'daily', name: 'Daily budget', amount: 'daily_budget_micros', spent: 'spent_today_micros'},
  {key: 'total', name: 'Total budget', amount: 'total_budget_micros', spent: 'spent_micros'},
]);
/** A rise by this factor may be a slip of the finger. */
const STEEP_RISE = 10;

const form = /** @type {HTMLFormElement} */ (byId('edit'));
const dialog = /** @type {HTMLDialogElement} */ (byId('confirmation'));
/** @type {Campaign} */
let campaign;
let currency = '';
/** A change whose call had no clear answer. The campaign's next figures tell how it went. */
let unconfirmed = /** @type {Change[]} */ ([]);

/** @param {Field} field */
const inputOf = field => inputById(`edit-${field.key}`);

byId('cancel').onclick = () => dialog.close();
form.oninput = () => announce('edit-outcome', '');

/**
 * @param {string} id
 * @param {AbortSignal} left
 * @param {() => void} onDone
 */
export function openEdit(id, left, onDone) {
  form.reset();
  unconfirmed = [];
  announce('edit-outcome', '');
  left.addEventListener('abort', () => dialog.close());
  form.onsubmit = event => {
    event.preventDefault();
    const changes = readChanges();
    if (changes.length === 0) return;
    write(byId('confirmation-title'), `Change ${campaign.name ?? id}?`);
    show(byId('changes'), ...changes.map(changeItem));
    byId('confirm').onclick = click => {
      // A double click on "Review changes" confirms nothing.
      if (click.detail > 1) return;
      dialog.close();
      apply(id, changes, left).then(onDone);
    };
    dialog.showModal();
  };
}

/**
 * @param {Campaign} latest
 * @param {string} itsCurrency
 */
export function showAmounts(latest, itsCurrency) {
  campaign = latest;
  currency = itsCurrency;
  write(byId('edit-currency'), `In ${currency}. A CPM is the price of a thousand impressions.`);
  for (const field of FIELDS) {
    // A field's default shows only until somebody types in it.
    const micros = campaign[field.amount];
    const text = micros === null ? '' : String(micros / 1e6);
    if (inputOf(field).defaultValue !== text) inputOf(field).defaultValue = text;
  }
  if (unconfirmed.length > 0) {
    const isApplied = unconfirmed.every(({field, to}) => campaign[field.amount] === to);
    announce('edit-outcome', isApplied ? 'Saved.' : 'The change was not made.', isApplied ? 'good' : 'wary');
    if (isApplied) form.reset();
    unconfirmed = [];
  }
}

/** Gives none, and says why, if nothing differs or an amount cannot be read. */
function readChanges() {
  /** @type {Change[]} */
  const changes = [];
  for (const field of FIELDS) {
    const typed = inputOf(field).value.trim();
    const isNoLimit = typed === '' && field.key !== 'cpm';
    // A comma is refused, since "1,500" means two different amounts in different countries.
    if (!isNoLimit && !/^(\d{1,12}(\.\d{0,6})?|\.\d{1,6})$/.test(typed)) {
      announce('edit-outcome', `${field.name}: write digits and at most a point, as in 1500 or 2.50.`);
      inputOf(field).focus();
      return [];
    }
    const to = isNoLimit ? null : Math.round(Number(typed) * 1e6);
    if (to !== campaign[field.amount]) changes.push({field, from: campaign[field.amount], to});
  }
  announce('edit-outcome', changes.length === 0 ? 'Nothing has been changed.' : '', '');
  return changes;
}

/** @param {Change} change */
function changeItem({field, from, to}) {
  /** @param {number | null} micros */
  const amount = micros => (micros === null ? 'no limit' : exactMoney(micros, currency));
  const spent = field.spent && campaign[field.spent];
  let caution = '';
  if (to === null) {
    caution = 'This budget will no longer limit the campaign.';
  } else if (spent !== null && to <= spent) {
    caution = `${money(spent, currency)} is spent already, so the campaign will stop.`;
  } else if (from && to >= from * STEEP_RISE) {
    caution = `That is ${Math.floor(to / from)} times as much.`;
  }
  return element('li', '', element('b', '', field.name), element('span', '', `${amount(from)} → ${amount(to)}`), element('span', 'caution', caution));
}

/**
 * @param {string} id
 * @param {Change[]} changes
 * @param {AbortSignal} left
 */
async function apply(id, changes, left) {
  /** @type {{cpm?: number | null, budget?: Record<string, number | null>}} */
  const patch = {};
  for (const {field, to} of changes) {
    const amount = to === null ? null : to / 1e6;
    if (field.key === 'cpm') {
      patch.cpm = amount;
    } else {
      patch.budget = {...patch.budget, [field.key]: amount};
    }
  }
  announce('edit-outcome', 'Saving…', '');
  try {
    /** @type {{warnings: string[]}} */
    const {warnings} = await call('campaigns/update', id, patch);
    if (left.aborted) return;
    form.reset();
    announce('edit-outcome', ['Saved.', ...warnings].join('\n'), warnings.length > 0 ? 'wary' : 'good');
  } catch (failure) {
    if (left.aborted) return;
    unconfirmed = wasRefused(failure) ? [] : changes;
    announce('edit-outcome', `${wasRefused(failure) ? 'Not saved.' : 'It may not be saved.'} ${describe(failure)}`);
  }
}
