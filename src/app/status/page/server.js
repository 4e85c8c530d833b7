// Requests to the private port. URLs are relative, so the page also works under a proxy's prefix.

import {sentence} from './format.js';

const PATIENCE_MS = 30_000;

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

/** No answer came. */
class Silence extends Error {}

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
    if (!isOurs(response, text)) {
      throw new Refusal(response.status, `A proxy answered in place of the server, with HTTP status ${response.status}`);
    }
    if (!response.ok) throw new Refusal(response.status, text.startsWith('"') ? JSON.parse(text) : text.trim());
    return text;
  } catch (failure) {
    throw failure instanceof Refusal ? failure : new Silence();
  } finally {
    clearTimeout(timer);
  }
}

/**
 * The server refuses in a line of text or a JSON string. It sends no page but this one, and is nobody's gateway.
 * @param {Response} response
 * @param {string} text
 */
function isOurs(response, text) {
  const isPage = response.headers.get('content-type')?.includes('html') || /^\s*</.test(text);
  const isGateway = response.status === 502 || response.status === 504;
  return !isPage && !isGateway && (response.ok || /^\s*[^\s{]/.test(text));
}

/**
 * @param {string} name such as `campaigns/list`
 * @param {unknown[]} parameters
 * @returns {Promise<any>}
 */
export async function call(name, ...parameters) {
  return JSON.parse(await request(`${name}.json`, {method: 'POST', body: JSON.stringify(parameters)}));
}

/** @param {unknown} failure */
export function describe(failure) {
  if (failure instanceof Refusal) return sentence(failure.message);
  if (failure instanceof Silence) return 'The server is not answering.';
  return `The page cannot read the server’s answer (${failure}).`;
}

/**
 * Whether a call that failed has certainly changed nothing. Otherwise only its answer may have been lost.
 * @param {unknown} failure
 */
export const wasRefused = failure => failure instanceof Refusal && failure.status >= 400 && failure.status < 500;
