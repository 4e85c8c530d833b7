// A search box and page buttons. The server searches and pages, so the count of campaigns does not matter here.

import {byId, count, element, write} from './view.js';

const PAGE = 10;

export class Pager {
  #search = Object.assign(element('input', ''), {type: 'search', placeholder: 'Find by id', ariaLabel: 'Find by id'});
  #place = element('span', 'quiet');
  #back = Object.assign(element('button', '', '‹'), {ariaLabel: 'Previous page'});
  #forward = Object.assign(element('button', '', '›'), {ariaLabel: 'Next page'});
  #offset = 0;
  #latest = 0;

  /**
   * @param {string} id
   * @param {() => void} onChange
   */
  constructor(id, onChange) {
    /** @param {number} offset */
    const turnTo = offset => {
      this.#offset = Math.max(0, offset);
      onChange();
    };
    this.#search.oninput = () => turnTo(0);
    this.#back.onclick = () => turnTo(this.#offset - PAGE);
    this.#forward.onclick = () => turnTo(this.#offset + PAGE);
    byId(id).append(this.#search, this.#place, this.#back, this.#forward);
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
    const [turn, offset] = [++this.#latest, this.#offset];
    const listing = await ask({search: this.search, offset, limit: PAGE});
    if (turn !== this.#latest) return null;
    // A reload may have shortened the list.
    if (offset > 0 && offset >= listing.count) {
      this.#offset = 0;
      return this.load(ask);
    }
    const end = Math.min(offset + PAGE, listing.count);
    write(this.#place, `${count(offset + 1)}–${count(end)} of ${count(listing.count)}`);
    [this.#back.disabled, this.#forward.disabled] = [offset === 0, end === listing.count];
    [this.#place, this.#back, this.#forward].forEach(part => (part.hidden = listing.count <= PAGE));
    this.#search.hidden = listing.count <= PAGE && !this.#search.value && this.#search !== document.activeElement;
    return listing;
  }
}
