// A line chart of the last minute. Its plot is one unit wide and one high, and is stretched to fit.

import {byId, element, toned, write} from './view.js';

const SPAN_SECONDS = 60;
/** A line is broken where no scrape came for this long. */
const GAP_SECONDS = 5;

/**
 * @param {string} tag
 * @param {Record<string, string>} attributes
 */
function drawn(tag, attributes) {
  const made = document.createElementNS('http://www.w3.org/2000/svg', tag);
  Object.entries(attributes).forEach(([name, value]) => made.setAttribute(name, value));
  return made;
}

/** @param {number} value */
export function roundUp(value) {
  const decade = 10 ** Math.floor(Math.log10(value));
  return decade * ([1, 2, 3, 4, 6, 8].find(step => step * decade >= value) ?? 10);
}

export class Chart {
  /** @type {{seconds: number, values: number[]}[]} */
  #points = [];

  /**
   * @param {string} name the start of its elements' ids
   * @param {Record<string, string>} tones for each line's name
   * @param {(value: number) => string} format
   * @param {number} leastTop where the scale ends while there is little to show
   */
  constructor(name, tones, format, leastTop) {
    this.format = format;
    this.leastTop = leastTop;
    this.lines = Object.entries(tones).map(([label, tone]) => (
      {label, path: toned(drawn('path', {}), tone), key: toned(element('span', '', label), tone)}
    ));
    this.ticks = [element('span', ''), element('span', '')];
    const plot = drawn('svg', {viewBox: '0 0 1 1', preserveAspectRatio: 'none', 'aria-hidden': 'true'});
    plot.append(drawn('path', {d: 'M0 0H1M0 .5H1M0 1H1'}), ...this.lines.map(line => line.path));
    const scale = element('div', 'scale quiet', ...this.ticks, element('span', '', '0'));
    const time = element('div', 'time quiet', element('span', '', 'a minute ago'), element('span', '', 'now'));
    byId(`${name}-chart`).append(scale, plot, time);
    byId(`${name}-legend`).append(...this.lines.map(line => line.key));
  }

  /**
   * @param {number} now in seconds
   * @param {number[]} latest one for each line; NaN leaves a gap
   */
  add(now, latest) {
    this.#points = this.#points.filter(point => point.seconds >= now - SPAN_SECONDS);
    this.#points.push({seconds: now, values: latest});
    const top = roundUp(Math.max(this.leastTop, ...this.#points.flatMap(point => point.values).filter(Number.isFinite)));
    this.ticks.forEach((tick, index) => write(tick, this.format(top / (index + 1))));
    this.lines.forEach(({label, path, key}, index) => {
      let steps = '';
      let lastSeconds = -Infinity;
      for (const {seconds, values} of this.#points.filter(point => Number.isFinite(point.values[index]))) {
        const place = `${1 - (now - seconds) / SPAN_SECONDS} ${1 - values[index] / top}`;
        steps += seconds - lastSeconds > GAP_SECONDS ? `M${place}h0` : `L${place}`;
        lastSeconds = seconds;
      }
      path.setAttribute('d', steps);
      write(key, `${label} ${this.format(latest[index])}`);
    });
  }
}
