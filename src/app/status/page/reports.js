// Reports by any mix of dimensions, as a table or as a CSV file. The address holds the selection.

import {count, daysAgo, money, percent} from './format.js';
import {call, describe} from './server.js';
import {announce, byId, element, inputById, show, table} from './view.js';

/**
 * @typedef {object} Figures
 * @property {number | null} bids
 * @property {number | null} win_rate
 * @property {number} wins
 * @property {number} spent_micros
 * @property {number | null} average_cpm_micros
 * @property {number} clicks
 * @property {number} conversions
 * @property {number} conversion_value_micros
 */
/** @typedef {{currency: string, by: string[], total: Figures, rows: (Figures & Record<string, any>)[]}} Report */

/** @type {Record<string, string>} */
const DIMENSIONS = {
  day: 'Day', hour: 'Hour', campaign: 'Campaign', advertiser: 'Advertiser', creative: 'Creative',
  exchange: 'Exchange', deal: 'Deal', site: 'Site or app', country: 'Country', devicetype: 'Device type',
};
/** OpenRTB's device types, from 1. */
const DEVICES = ['mobile', 'desktop', 'tv', 'phone', 'tablet', 'connected device', 'set-top box', 'outdoor'];
/** @type {Record<string, (row: Figures, currency: string) => string>} */
const COLUMNS = {
  'Bids': row => count(row.bids),
  'Wins': row => count(row.wins),
  'Win rate': row => percent(row.win_rate),
  'Spent': (row, currency) => money(row.spent_micros, currency),
  'Average CPM': (row, currency) => money(row.average_cpm_micros, currency),
  'Clicks': row => count(row.clicks),
  'Conversions': row => count(row.conversions),
  'Value': (row, currency) => money(row.conversion_value_micros, currency),
};
const MOST_ROWS = 200;
const USUAL_DAYS = 30;
const TEXT_FIELDS = ['from', 'to', 'campaign'];

const form = /** @type {HTMLFormElement} */ (byId('report-form'));
const boxes = Object.entries(DIMENSIONS).map(([value, name]) => {
  const box = Object.assign(element('input', ''), {type: 'checkbox', value});
  byId('report-by').append(element('label', 'choice', box, name));
  return box;
});
let latest = 0;

byId('report-form').onsubmit = event => {
  event.preventDefault();
  showReport();
};
// No table stays under a selection that it does not answer.
byId('report-by').onchange = showReport;
for (const field of TEXT_FIELDS) {
  inputById(`report-${field}`).oninput = clearReport;
}
byId('download').onclick = download;

/** @param {URLSearchParams} parameters */
export function openReports(parameters) {
  inputById('report-from').value = parameters.get('from') ?? daysAgo(USUAL_DAYS - 1);
  inputById('report-to').value = parameters.get('to') ?? '';
  inputById('report-campaign').value = parameters.get('campaign') ?? '';
  const by = (parameters.get('by') ?? 'day,campaign').split(',');
  for (const box of boxes) {
    box.checked = by.includes(box.value);
  }
  showReport();
  return [];
}

function readSelection() {
  const [from, to, campaign] = TEXT_FIELDS.map(field => inputById(`report-${field}`).value.trim() || null);
  return {from, to, campaign, by: boxes.filter(box => box.checked).map(box => box.value)};
}

function clearReport() {
  latest += 1;
  byId('report').replaceChildren();
  announce('report-note', '');
  announce('report-fault', '');
}

async function showReport() {
  clearReport();
  const turn = latest;
  const selection = readSelection();
  const query = new URLSearchParams(Object.entries(selection).map(([name, value]) => [name, String(value ?? '')]));
  history.replaceState(null, '', `#reports?${query}`);
  show(byId('report'), element('p', 'empty', 'Adding up…'));
  try {
    /** @type {Report} */
    const report = await call('campaigns/report', {...selection, top: MOST_ROWS});
    if (turn !== latest) return;
    if (report.by[0] === 'day' || report.by[0] === 'hour') {
      report.rows.sort((a, b) => (a.day ?? '').localeCompare(b.day ?? '') || (a.hour ?? 0) - (b.hour ?? 0));
    }
    const hasBids = report.rows.some(row => row.bids !== null);
    const columns = Object.keys(COLUMNS).filter(name => hasBids || (name !== 'Bids' && name !== 'Win rate'));
    show(byId('report'), reportTable(report, columns));
    const note = `These are the ${MOST_ROWS} rows of highest spend. The total and the download cover all rows.`;
    announce('report-note', report.rows.length === MOST_ROWS ? note : '', '');
  } catch (failure) {
    if (turn !== latest) return;
    clearReport();
    announce('report-fault', describe(failure));
  }
}

async function download() {
  if (!form.reportValidity()) return;
  const selection = readSelection();
  try {
    const file = new Blob([await call('campaigns/csv', selection)], {type: 'text/csv'});
    const name = ['bidloop', selection.campaign, ...selection.by, selection.from, selection.to].filter(Boolean).join('-');
    const link = Object.assign(element('a', ''), {href: URL.createObjectURL(file), download: `${name}.csv`});
    link.click();
    URL.revokeObjectURL(link.href);
    announce('report-fault', '');
  } catch (failure) {
    announce('report-fault', describe(failure));
  }
}

/**
 * @param {Report} report
 * @param {string[]} columns
 */
export function reportTable({by, rows, total, currency}, columns) {
  if (rows.length === 0) return element('p', 'empty', 'There is nothing to report.');
  /** @param {Figures} row */
  const figures = row => columns.map(name => COLUMNS[name](row, currency));
  const lines = rows.map(row => [...by.map(dimension => keyText(dimension, row[dimension])), ...figures(row)]);
  const shownWins = rows.reduce((sum, row) => sum + row.wins, 0);
  const label = shownWins < total.wins ? 'Total, with the rest' : 'Total';
  const sum = [...by.map((_, index) => (index === 0 ? label : '')), ...figures(total)];
  return table([...by.map(dimension => DIMENSIONS[dimension]), ...columns], lines, by.length, by.length ? sum : undefined);
}

/**
 * @param {string} dimension
 * @param {string | number | null} value
 */
function keyText(dimension, value) {
  if (value === null || value === '') return '–';
  if (dimension === 'hour') return `${String(value).padStart(2, '0')}:00`;
  if (dimension === 'devicetype') return DEVICES[Number(value) - 1] ?? String(value);
  return String(value);
}
