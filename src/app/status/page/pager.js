// A search box and page buttons. The server searches and pages, so the count of campaigns does not matter here.

import {count} from './format.js';
import {byId, element, write} from './view.js';

const PAGE = 20;
const SEARCH = 'Name, advertiser or id';

export class Pager {
  #search = Object.assign(element('input', ''), {type: 'search', placeholder: SEARCH, ariaLabel: SEARCH});
  #place = element('span', 'quiet');
  #back = Object.assign(element('button', '', '‹'), {ariaLabel: 'Previous page'});
  #forward = Object.assign(element('button', '', '›'), {ariaLabel: 'Next page'});
  #buttons = element('span', 'pages', this.#place, this.#back, this.#forward);
  #onChange;
  #offset = 0;
  #latest = 0;

  /**
   * @param {string} id
   * @param {() => void} onChange
   */
  constructor(id, onChange) {
    this.#onChange = onChange;
    this.#search.oninput = () => this.turnTo(0);
    this.#back.onclick = () => this.turnTo(this.#offset - PAGE);
    this.#forward.onclick = () => this.turnTo(this.#offset + PAGE);
    this.#buttons.hidden = true;
    byId(id).prepend(this.#search);
    byId(id).append(this.#buttons);
  }

  /** @param {number} offset */
  turnTo(offset) {
    this.#offset = Math.max(0, offset);
    this.#onChange();
  }

  get search() {
    return this.#search.value.trim();
  }

  /**
   * Gives the current page, or null if another was asked for meanwhile.
   * @template {{count: number}} Listing
   * @param {(page: {search: string, offset: number, limit: number}) => Promise<Listing>} ask
   * @returns {Promise<Listing | null>}
   */
  async load(ask) {
    const turn = ++this.#latest;
    const offset = this.#offset;
    const listing = await ask({search: this.search, offset, limit: PAGE});
    if (turn !== this.#latest) return null;
    // A reload may have shortened the list.
    if (offset > 0 && offset >= listing.count) {
      this.#offset = 0;
      return this.load(ask);
    }
    const end = Math.min(offset + PAGE, listing.count);
    write(this.#place, `${count(offset + 1)}–${count(end)} of ${count(listing.count)}`);
    this.#back.disabled = offset === 0;
    this.#forward.disabled = end === listing.count;
    this.#buttons.hidden = listing.count <= PAGE;
    return listing;
  }
}
