// The server's view, from /metrics: the tiles, the thread diagram, the charts, and what got no bid or was rejected.

import {Chart} from './chart.js';
import {count, duration, percent, short, tenths} from './format.js';
import {byId, shareItem, show, showList, tile, write} from './view.js';

/** @typedef {import('./metrics.js').Interval} Interval */
/** @typedef {import('./metrics.js').Labels} Labels */
/** @typedef {{reasons: Record<string, string>, rejections: Record<string, string>}} Meanings */

const BID = {route: '/bid'};
/** A queue this deep colours its arrow. */
const DEEP_QUEUE = 1000;

const rates = new Chart('rate', {requests: 'steady', bids: 'good'}, rate => `${short(rate)}/s`, 10);
const latencies = new Chart('latency', {median: 'steady', p99: 'wary'}, duration, 1e-4);

/**
 * @param {Interval} last
 * @param {Meanings} meanings
 */
export function showTraffic(last, meanings) {
  /** @type {(name: string, counter: string, labels?: Labels) => HTMLElement} */
  const rateTile = (name, counter, labels) =>
    tile(name, `${count(last.rate(counter, labels))}/s`, `${count(last.now.sum(counter, labels))} since the start`);
  show(byId('traffic'),
    rateTile('Bid requests', 'http_requests_total', BID),
    rateTile('Bids', 'bids_total'),
    rateTile('Notices', 'notices_total'),
    rateTile('Shed under load', 'shed_total'));
  showThreads(last);
  rates.add(last.now.seconds, [last.rate('http_requests_total', BID), last.rate('bids_total')]);
  latencies.add(last.now.seconds, [0.5, 0.99].map(share => last.quantile(share, 'http_request_seconds', BID)));

  const reasons = shares(last, 'no_bids_total', ({reason}) => [reason, meanings.reasons[reason]]);
  showList('reasons', reasons, 'No request that was accepted has gone without a bid.');
  const rejections = shares(last, 'rejected_total', ({what, cause, exchange}) => (
    [`${what} · ${cause}${exchange ? ` · from ${exchange}` : ''}`, meanings.rejections[cause]]
  ));
  showList('rejections', rejections, 'No request or notice has been rejected.');
}

/** @param {Interval} last */
function showThreads(last) {
  const {now} = last;
  /** @param {string} queue */
  const depth = queue => now.sum('queue_depth', {queue});
  /** @param {string} stage */
  const time = stage => duration(last.mean('stage_seconds', {stage}));

  write(byId('workers'), `${count(now.sum('open_connections'))} connected`);
  write(byId('business'), `${time('handler')} each`);
  showArrow('accepting', last.rate('accepted_connections_total'), 'sockets', '');
  showArrow('dispatching', last.rate('http_requests_total') + last.rate('rpc_calls_total'), 'requests',
    `queued ${short(depth('business'))} in, ${short(depth('answers'))} out\n${time('queue')} wait`,
    depth('business') + depth('answers'));

  write(byId('redis-io'), `${time('redis')} each`);
  showArrow('commanding', last.rate('redis_commands_total'), 'commands', `${count(depth('redis'))} queued`, depth('redis'));
  showArrow('pipelining', last.rate('redis_pipeline_commands_count'), 'pipelines',
    `${tenths(last.mean('redis_pipeline_commands'))} commands each`);

  const hasPostgres = now.samples('rows_forwarded_total').length > 0;
  write(byId('database'), hasPostgres ? 'PostgreSQL' : 'SQLite');
  showArrow('recording', last.rate('notices_total', {outcome: 'recorded'}), 'notices',
    `${count(last.rate('lease_waits_total'))} bids/s wait`);
  showArrow('settling', last.rate('ledger_round_seconds_count'), 'rounds', `${duration(last.mean('ledger_round_seconds'))} each`);

  const onward = `${short(last.rate('rows_forwarded_total'))}/s to PostgreSQL\n${short(now.sum('journal_backlog_rows'))} waiting`;
  write(byId('journal'), hasPostgres ? onward : 'logs');
  showArrow('batching', last.rate('batch_rows_sum'), 'rows', `${count(depth('batch'))} queued`, depth('batch'));
  showArrow('committing', last.rate('batch_rows_count'), 'batches', `${tenths(last.mean('batch_rows'))} rows each`);
}

/**
 * @param {string} id
 * @param {number} rate
 * @param {string} unit
 * @param {string} note
 * @param {number} depth
 */
function showArrow(id, rate, unit, note, depth = 0) {
  const arrow = byId(id);
  write(arrow.children[0], `${rate < 10_000 ? count(rate) : short(rate)} ${unit}/s`);
  // A mean of nothing is not worth a line.
  write(arrow.children[2], note.startsWith('–') ? '' : note);
  arrow.classList.toggle('flowing', rate > 0);
  arrow.classList.toggle('queued', depth >= DEEP_QUEUE);
  arrow.style.setProperty('--weight', String(Math.min(4, Math.floor(0.8 * Math.log10(1 + (rate || 0))))));
}

/**
 * An item for each series of a counter, largest first.
 * @param {Interval} last
 * @param {string} counter
 * @param {(labels: Labels) => string[]} describe gives a series' name and its meaning
 */
function shares(last, counter, describe) {
  const series = last.now.samples(counter).filter(({value}) => value > 0).sort((a, b) => b.value - a.value);
  const total = last.now.sum(counter);
  return series.map(({labels, value}) => {
    const [name, meaning] = describe(labels);
    const figures = `${count(last.rate(counter, labels))}/s · ${count(value)} · ${percent(value / total)}`;
    return shareItem({name, figures, meaning, share: value / total});
  });
}
