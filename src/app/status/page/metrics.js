// Prometheus's text format, and what happened between two scrapes.

/** @typedef {Record<string, string>} Labels */
/** @typedef {{labels: Labels, value: number}} Sample */

export class Scrape {
  /** @type {Map<string, Sample[]>} */
  #samples = new Map();
  seconds = performance.now() / 1000;

  /** @param {string} text */
  constructor(text) {
    for (const [, name, labelText = '', value] of text.matchAll(/^(\w+)(?:\{(.*)\})? (\S+)$/gm)) {
      const pairs = [...labelText.matchAll(/(\w+)="((?:[^"\\]|\\.)*)"/g)].map(([, label, quoted]) => [label, quoted.replace(/\\(["\\])/g, '$1')]);
      const samples = this.#samples.get(name) ?? [];
      samples.push({labels: Object.fromEntries(pairs), value: Number(value)});
      this.#samples.set(name, samples);
    }
  }

  /**
   * @param {string} name without `bidloop_`
   * @param {Labels} wanted
   */
  samples(name, wanted = {}) {
    const all = this.#samples.get(`bidloop_${name}`) ?? [];
    return all.filter(({labels}) => Object.entries(wanted).every(([label, value]) => labels[label] === value));
  }

  /**
   * @param {string} name
   * @param {Labels} [labels]
   */
  sum(name, labels) {
    return this.samples(name, labels).reduce((sum, {value}) => sum + value, 0);
  }
}

/** Figures are NaN where there is nothing to go by. */
export class Interval {
  /**
   * @param {Scrape} before
   * @param {Scrape} now
   */
  constructor(before, now) {
    // Counters that fell belong to a restarted server.
    const hasRestarted = now.sum('http_requests_total') < before.sum('http_requests_total');
    this.before = hasRestarted ? now : before;
    this.now = now;
  }

  /**
   * @param {string} name
   * @param {Labels} [labels]
   */
  rate(name, labels) {
    return (this.now.sum(name, labels) - this.before.sum(name, labels)) / (this.now.seconds - this.before.seconds);
  }

  /**
   * @param {string} histogram
   * @param {Labels} [labels]
   */
  mean(histogram, labels) {
    return this.rate(`${histogram}_sum`, labels) / this.rate(`${histogram}_count`, labels);
  }

  /**
   * Interpolates within a bucket, as Prometheus does.
   * @param {number} share such as 0.99
   * @param {string} histogram
   * @param {Labels} labels
   */
  quantile(share, histogram, labels) {
    const rank = share * this.rate(`${histogram}_count`, labels);
    let floor = 0;
    let below = 0;
    for (const {labels: bucket} of rank > 0 ? this.now.samples(`${histogram}_bucket`, labels) : []) {
      const ceiling = Number(bucket.le);
      const within = this.rate(`${histogram}_bucket`, bucket);
      if (bucket.le === '+Inf') return floor;
      if (within >= rank) return floor + ((ceiling - floor) * (rank - below)) / (within - below);
      floor = ceiling;
      below = within;
    }
    return NaN;
  }
}
