// A campaign's spend by day, as a column for each day in front of its plan.

import {roundUp} from './chart.js';
import {count, money, shortDay} from './format.js';
import {byId, element, show, table} from './view.js';

/** @typedef {{day: string, planned_micros: number | null, spent_micros: number | null, wins: number | null}} Day */

/** The scale ends at one unit of the currency while there is nothing to show. */
const EMPTY_TOP_MICROS = 1e6;

/** @param {{currency: string, today: string, days: Day[]}} plan as campaigns/plan gives it */
export function showDays({currency, today, days}) {
  const highest = Math.max(...days.flatMap(day => [day.spent_micros ?? 0, day.planned_micros ?? 0]));
  const top = roundUp(highest || EMPTY_TOP_MICROS);
  const columns = days.map(({day, planned_micros: planned, spent_micros: spent}) => {
    const column = element('div', planned ? 'planned' : '');
    column.classList.toggle('today', day === today);
    column.title = `${shortDay(day)}: ${money(spent, currency)} spent, ${money(planned, currency)} planned`;
    column.style.setProperty('--spent', `${(100 * (spent ?? 0)) / top}%`);
    column.style.setProperty('--plan', `${(100 * (planned ?? 0)) / top}%`);
    return column;
  });
  const ticks = [top, top / 2, 0].map(micros => element('span', '', money(micros, currency)));
  const ends = [days[0], days[days.length - 1]].map(({day}) => element('span', '', shortDay(day)));
  show(byId('days'), element('div', 'scale quiet', ...ticks), element('div', 'columns', ...columns), element('div', 'time quiet', ...ends));

  const rows = days.map(day => [day.day, money(day.planned_micros, currency), money(day.spent_micros, currency), count(day.wins)]);
  show(byId('days-table'), table(['Day', 'Plan', 'Spent', 'Wins'], rows, 1));
}
