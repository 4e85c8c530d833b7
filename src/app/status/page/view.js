// Elements. Strings only ever become text nodes, so nothing that the server says can become markup.

/** @param {string} id */
export const byId = id => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} id */
export const inputById = id => /** @type {HTMLInputElement} */ (byId(id));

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
 * Like `write`, for elements that have no listeners.
 * @param {Element} target
 * @param {(Node | string)[]} children
 */
export function show(target, ...children) {
  const wanted = /** @type {Element} */ (target.cloneNode());
  wanted.append(...children);
  wanted.normalize();
  if (!wanted.isEqualNode(target)) target.replaceChildren(...wanted.childNodes);
}

/**
 * Shows a message, or hides its place if it is empty.
 * @param {string} id
 * @param {string} text
 */
export function announce(id, text, tone = 'bad') {
  toned(byId(id), tone);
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

/**
 * A headline figure.
 * @param {string} name
 * @param {string} figure
 * @param {(Node | string)[]} notes
 */
export function tile(name, figure, ...notes) {
  return element('div', 'card', element('dt', '', name), element('dd', 'figure', figure), element('dd', 'quiet', ...notes));
}

/**
 * The server's words, with what they put between backticks set as code.
 * @param {string} text
 */
export function prose(text) {
  return text.split('`').map((piece, index) => (index % 2 === 0 ? piece : element('code', '', piece)));
}

/**
 * Values that do not fit together, each beside its label. Absent ones are left out.
 * @param {Record<string, string | null | undefined>} values
 */
export function clash(values) {
  const pairs = Object.entries(values).flatMap(([label, value]) => (
    value ? [element('dt', '', label), element('dd', '', element('code', '', value))] : []
  ));
  return element('dl', 'clash quiet', ...pairs);
}

/**
 * A list's item with a bar for its share.
 * @param {{name: string, figures: string, meaning?: string, share: number}} parts
 * @param {Node[]} details
 */
export function shareItem({name, figures, meaning = '', share}, ...details) {
  const heading = [element('b', '', name), element('span', 'quiet', figures)];
  return element('li', '', ...heading, element('span', 'quiet', ...prose(meaning)), ...details, bar({filled: share}));
}

/**
 * @param {string} id of a list
 * @param {HTMLElement[]} items
 * @param {string} whenEmpty
 */
export function showList(id, items, whenEmpty) {
  show(byId(id), ...(items.length ? items : [element('li', 'empty', whenEmpty)]));
}

/**
 * @param {string[]} headings
 * @param {string[][]} rows
 * @param {number} keyColumns how many columns come before the figures
 * @param {string[]} [total]
 */
export function table(headings, rows, keyColumns, total) {
  /** @type {(tag: 'th' | 'td', text: string, index: number) => HTMLElement} */
  const cell = (tag, text, index) => (
    index < keyColumns ? element(tag, '', element('span', 'key-cell', text)) : element(tag, 'number', text)
  );
  /** @type {(tag: 'th' | 'td', texts: string[]) => HTMLElement} */
  const line = (tag, texts) => element('tr', '', ...texts.map((text, index) => cell(tag, text, index)));
  const body = element('tbody', '', ...rows.map(row => line('td', row)));
  return element('table', '', element('thead', '', line('th', headings)), body, total ? element('tfoot', '', line('td', total)) : '');
}
