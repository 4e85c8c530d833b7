// A campaign's spend by day, as a column for each day in front of its plan.

import {roundUp} from './chart.js';
import {count, money, shortDay} from './format.js';
import {byId, element, show, table} from './view.js';

/** @typedef {{today: string, days: {day: string, planned_micros: number | null}[]}} Plan */
/** @typedef {{day: string, planned: number | null, spent: number | null, wins: number | null}} Day */

/** A young campaign's chart is filled up to this with the days to come. */
const LEAST_DAYS = 14;

/**
 * @param {Plan} plan
 * @param {import('./reports.js').Report} report by day
 */
export function showDays(plan, report) {
  const days = join(plan, report);
  const {currency} = report;
  const top = roundUp(Math.max(1e4, ...days.flatMap(day => [day.spent ?? 0, day.planned ?? 0])));
  const columns = days.map(({day, planned, spent}) => {
    const column = element('div', planned ? 'planned' : '');
    column.title = `${shortDay(day)}: ${money(spent, currency)} spent, ${money(planned, currency)} planned`;
    column.style.setProperty('--spent', `${(100 * (spent ?? 0)) / top}%`);
    column.style.setProperty('--plan', `${(100 * (planned ?? 0)) / top}%`);
    return column;
  });
  const ticks = [top, top / 2, 0].map(micros => element('span', '', money(micros, currency)));
  const ends = [days[0], days[days.length - 1]].map(({day}) => element('span', '', day === plan.today ? 'Today' : shortDay(day)));
  show(byId('days'), element('div', 'scale quiet', ...ticks), element('div', 'columns', ...columns), element('div', 'time quiet', ...ends));

  const rows = days.map(day => [day.day, money(day.planned, currency), money(day.spent, currency), count(day.wins)]);
  show(byId('days-table'), table(['Day', 'Plan', 'Spent', 'Wins'], rows, 1));
}

/**
 * The days from the campaign's first bid, or from the start of its flight.
 * @param {Plan} plan
 * @param {import('./reports.js').Report} report
 * @returns {Day[]}
 */
function join(plan, report) {
  const rows = new Map(report.rows.map(row => [row.day, row]));
  const today = plan.days.findIndex(({day}) => day === plan.today);
  // Only a plan that begins after a week without any tells when the flight began.
  const hasStart = plan.days.slice(0, 7).every(day => !day.planned_micros);
  const first = plan.days.findIndex(({day, planned_micros: planned}) => day === plan.today || rows.has(day) || (hasStart && planned));
  return plan.days.slice(first, Math.max(today + 1, first + LEAST_DAYS)).map(({day, planned_micros: planned}) => {
    const nothing = day > plan.today ? null : 0;
    return {day, planned, spent: rows.get(day)?.spent_micros ?? nothing, wins: rows.get(day)?.wins ?? nothing};
  });
}
