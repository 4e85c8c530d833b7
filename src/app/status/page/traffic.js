// Everything that comes from /metrics: the tiles, the thread diagram, the charts and the no-bid reasons.

import {Chart} from './chart.js';
import {bar, byId, count, duration, element, percent, short, tenths, write} from './view.js';

/** @typedef {import('./metrics.js').Interval} Interval */

const BID = {route: '/bid'};
/** A queue this deep colours its arrow. */
const DEEP_QUEUE = 1000;

const rates = new Chart('rate', {requests: 'steady', bids: 'good'}, rate => `${short(rate)}/s`, 10);
const latencies = new Chart('latency', {median: 'steady', p99: 'wary'}, duration, 1e-4);

/**
 * @param {Interval} last
 * @param {Record<string, string>} meanings of the no-bid reasons
 */
export function showTraffic(last, meanings) {
  showTile(last, 'requests', 'http_requests_total', BID);
  showTile(last, 'bids', 'bids_total');
  showTile(last, 'notices', 'notices_total');
  showTile(last, 'shed', 'shed_total');
  showThreads(last);
  rates.add(last.now.seconds, [last.rate('http_requests_total', BID), last.rate('bids_total')]);
  latencies.add(last.now.seconds, [0.5, 0.99].map(share => last.quantile(share, 'http_request_seconds', BID)));
  showReasons(last, meanings);
}

/**
 * @param {Interval} last
 * @param {string} id
 * @param {string} counter
 * @param {Record<string, string>} [labels]
 */
function showTile(last, id, counter, labels) {
  byId(id).replaceChildren(count(last.rate(counter, labels)), element('span', 'quiet', ' a second'));
  write(byId(`${id}-note`), `${count(last.now.sum(counter, labels))} since the start`);
}

/** @param {Interval} last */
function showThreads(last) {
  const {now} = last;
  const [requests, answers, commands, rows] = ['business', 'answers', 'redis', 'batch']
    .map(queue => now.sum('queue_depth', {queue}));
  const [waiting, handling, inRedis] = ['queue', 'handler', 'redis']
    .map(stage => duration(last.mean('stage_seconds', {stage})));
  const [backlog, hasPostgres] = [now.sum('journal_backlog_rows'), now.samples('rows_forwarded_total').length > 0];

  write(byId('workers'), `${count(now.sum('open_connections'))} connected`);
  write(byId('business'), `${handling} each`);
  write(byId('redis-io'), `${inRedis} each`);
  write(byId('postgres'), hasPostgres ? 'ledger, logs' : 'not in use');
  showArrow('accepting', last.rate('accepted_connections_total'), 'sockets', '');
  showArrow('dispatching', last.rate('http_requests_total') + last.rate('rpc_calls_total'), 'requests',
    `queued ${short(requests)} in, ${short(answers)} out\n${waiting} wait`, requests + answers);
  showArrow('commanding', last.rate('redis_commands_total'), 'commands', `${count(commands)} queued`, commands);
  showArrow('pipelining', last.rate('redis_pipeline_commands_count'), 'pipelines',
    `${tenths(last.mean('redis_pipeline_commands'))} commands each`);
  showArrow('batching', last.rate('batch_rows_sum'), 'rows', `${count(rows)} queued`, rows);
  showArrow('committing', last.rate('batch_rows_count'), 'batches', `${tenths(last.mean('batch_rows'))} rows each`);
  showArrow('forwarding', last.rate('rows_forwarded_total'), 'rows', hasPostgres ? `${count(backlog)} waiting` : '', backlog);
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
  write(arrow.children[2], note);
  arrow.classList.toggle('flowing', rate > 0);
  arrow.classList.toggle('queued', depth >= DEEP_QUEUE);
  arrow.style.setProperty('--weight', String(Math.min(4, Math.floor(0.8 * Math.log10(1 + (rate || 0))))));
}

/**
 * @param {Interval} last
 * @param {Record<string, string>} meanings
 */
function showReasons(last, meanings) {
  const reasons = last.now.samples('no_bids_total').filter(({value}) => value > 0).sort((a, b) => b.value - a.value);
  const total = last.now.sum('no_bids_total');
  byId('reasons-empty').hidden = total > 0;
  byId('reasons').replaceChildren(...reasons.map(({labels, value}) => element('li', '',
    element('b', '', labels.reason),
    element('span', 'quiet', `${count(last.rate('no_bids_total', labels))}/s · ${count(value)} · ${percent(value / total)}`),
    element('span', 'quiet', meanings[labels.reason] ?? ''),
    bar({filled: value / total}),
  )));
}
