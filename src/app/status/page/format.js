// Figures as text. What is unknown shows as a dash.

const WHOLE = new Intl.NumberFormat('en', {maximumFractionDigits: 0});
const SHORT = new Intl.NumberFormat('en', {notation: 'compact', maximumSignificantDigits: 3});
const TWO_DIGITS = new Intl.NumberFormat('en', {maximumSignificantDigits: 2});
const TENTHS = new Intl.NumberFormat('en', {maximumFractionDigits: 1});
const MOMENT = new Intl.DateTimeFormat('en', {
  year: 'numeric', month: 'short', day: 'numeric', hour: 'numeric', minute: '2-digit', timeZoneName: 'short',
});

/** @param {number | null} value */
export function count(value) {
  if (value === null || !Number.isFinite(value)) return '–';
  return (value < 10 ? TENTHS : WHOLE).format(value);
}

/** @param {number} value */
export const short = value => (Number.isFinite(value) ? SHORT.format(value) : '–');

/** @param {number} mean */
export const tenths = mean => (mean < 100 ? mean.toFixed(1) : count(mean));

/** @param {number | null} share A usual rate of clicks is well under 1%, and keeps two digits. */
export function percent(share) {
  if (share === null || !Number.isFinite(share)) return '–';
  return `${share < 0.1 ? TWO_DIGITS.format(100 * share) : WHOLE.format(100 * share)}%`;
}

/** @param {number} seconds */
export function duration(seconds) {
  if (!Number.isFinite(seconds)) return '–';
  if (seconds < 1e-3) return `${count(seconds * 1e6)} µs`;
  return seconds < 1 ? `${count(seconds * 1e3)} ms` : `${count(seconds)} s`;
}

/**
 * @param {number | null} micros
 * @param {string} currency
 * @param {number} [digits] after the point, at most. Under a cent there are more, since an impression costs so little.
 */
export function money(micros, currency, digits) {
  if (micros === null) return '–';
  const maximumFractionDigits = digits ?? (micros < 1e4 ? 4 : 2);
  return (micros / 1e6).toLocaleString('en', {style: 'currency', currency, minimumFractionDigits: 2, maximumFractionDigits});
}

/**
 * An amount that somebody has chosen, such as a bid, with all its digits.
 * @param {number | null} micros
 * @param {string} currency
 */
export const exactMoney = (micros, currency) => money(micros, currency, 6);

/** @param {string} time in RFC 3339. It shows on the browser's clock, which need not be the campaign's. */
export const moment = time => MOMENT.format(new Date(time));

/** @param {string} day such as 2027-01-31 */
export const shortDay = day => new Date(day).toLocaleDateString('en', {month: 'short', day: 'numeric', timeZone: 'UTC'});

/**
 * A day on the browser's clock, as in 2027-01-31.
 * @param {number} days
 */
export function daysAgo(days) {
  const now = new Date();
  return new Date(Date.UTC(now.getFullYear(), now.getMonth(), now.getDate() - days)).toISOString().slice(0, 10);
}

/** @param {string} text a clause, as the server words its errors */
export function sentence(text) {
  const ending = /[.?!]$/.test(text) ? '' : '.';
  // A first word that is a name, such as campaigns.json, keeps its spelling.
  return text.replace(/^[a-z](?=[a-z]* )/, first => first.toUpperCase()) + ending;
}
