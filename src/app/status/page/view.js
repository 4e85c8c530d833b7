// Elements and figures. Strings only ever become text nodes, so nothing that the server says can become markup.

/** @param {string} id */
export const byId = id => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
export function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), {className});
  made.append(...children);
  return made;
}

/**
 * Leaves unchanged text alone, so that it can be selected, and a screen reader does not say it again.
 * @param {Element} target
 * @param {string} text
 */
export function write(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

/**
 * Shows a message, or hides its place if it is empty.
 * @param {string} id
 * @param {string} text
 */
export function announce(id, text) {
  write(byId(id), text);
  byId(id).hidden = !text;
}

/**
 * @template {HTMLElement | SVGElement} Target
 * @param {Target} target
 * @param {string} tone `good`, `steady`, `wary`, `bad`, or empty for grey
 */
export function toned(target, tone) {
  target.dataset.tone = tone;
  return target;
}

/** @param {{filled: number, held?: number, mark?: number}} shares each from 0 to 1 */
export function bar(shares) {
  const made = element('div', 'bar', shares.mark === undefined ? '' : element('i', ''));
  for (const [name, share] of Object.entries(shares)) {
    made.style.setProperty(`--${name}`, `${100 * Math.min(1, share || 0)}%`);
  }
  return made;
}

const WHOLE = new Intl.NumberFormat('en', {maximumFractionDigits: 0});
const SHORT = new Intl.NumberFormat('en', {notation: 'compact', maximumSignificantDigits: 3});
const TENTHS = new Intl.NumberFormat('en', {maximumFractionDigits: 1});

/** @param {number} value NaN if unknown */
export const count = value => (Number.isFinite(value) ? (value < 10 ? TENTHS : WHOLE).format(value) : '–');

/** @param {number} value */
export const short = value => (Number.isFinite(value) ? SHORT.format(value) : '–');

/** @param {number} mean */
export const tenths = mean => (mean < 100 ? mean.toFixed(1) : count(mean));

/** @param {number} share */
export const percent = share => `${count(100 * share)}%`;

/** @param {number} seconds NaN if unknown */
export function duration(seconds) {
  if (!Number.isFinite(seconds)) return '–';
  if (seconds < 1e-3) return `${count(seconds * 1e6)} µs`;
  return seconds < 1 ? `${count(seconds * 1e3)} ms` : `${count(seconds)} s`;
}

/**
 * Amounts under one unit get more digits, since an impression costs a fraction of a cent.
 * @param {number | null} micros
 * @param {string} [currency] absent for a bare number
 */
export function money(micros, currency) {
  if (micros === null) return '–';
  const digits = {minimumFractionDigits: 2, maximumFractionDigits: micros < 1e6 ? 4 : 2};
  return (micros / 1e6).toLocaleString('en', currency ? {style: 'currency', currency, ...digits} : digits);
}
