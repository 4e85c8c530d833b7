// Requests to the private port. URLs are relative, so the page also works under a proxy's prefix.

const PATIENCE_MS = 10_000;

/** The server answered, and said no. */
export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const token = {
  get: () => sessionStorage.getItem('token'),
  /** @param {string} value */
  set: value => sessionStorage.setItem('token', value),
};

/**
 * @param {string} path
 * @param {RequestInit} [options]
 */
export async function request(path, options) {
  // Headers take no other characters, and no token has them.
  const headers = new Headers(token.get() ? {authorization: `Bearer ${token.get()?.replace(/[^!-~]/g, ' ')}`} : {});
  const patience = new AbortController();
  const timer = setTimeout(() => patience.abort(), PATIENCE_MS);
  try {
    const response = await fetch(path, {...options, headers, cache: 'no-store', signal: patience.signal});
    const text = await response.text();
    if (!response.ok) throw new Refusal(response.status, text.startsWith('"') ? JSON.parse(text) : text.trim());
    return text;
  } finally {
    clearTimeout(timer);
  }
}

/**
 * @param {string} name such as `campaigns/list`
 * @param {unknown[]} parameters
 * @returns {Promise<any>}
 */
export async function call(name, ...parameters) {
  return JSON.parse(await request(`${name}.json`, {method: 'POST', body: JSON.stringify(parameters)}));
}

/** @param {unknown} failure what `request` or `call` threw */
export const describe = failure => (failure instanceof Refusal ? failure.message : 'The server is not answering.');
