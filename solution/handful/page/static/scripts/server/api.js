// Speaks to the server.

/** @import { Replies, State } from "./replies.js" */

export const LOST =
  "The server is not answering, so nothing can be saved. If it has stopped, run handful label again and open the new address. Labels that were saved are safe.";
const PATIENCE = 6000;
const CONFLICT = 409;

export class Refusal extends Error {
  /** @param {string} message */
  constructor(message, status = 0) {
    super(message);
    /** Someone else has changed the same thing. */
    this.isConflict = status === CONFLICT;
  }
}

/**
 * @param {string} path
 * @param {RequestInit} options
 * @returns {Promise<unknown>}
 */
async function request(path, options) {
  /** @returns {never} */
  const lose = () => {
    throw new Refusal(LOST);
  };
  const response = await fetch(`api/${path}`, options).catch(lose);
  const text = await response.text().catch(lose);
  if (response.ok) return JSON.parse(text);
  if (response.headers.get("content-type") === "application/json") {
    throw new Refusal(JSON.parse(text).error, response.status);
  }
  throw new Refusal(response.status >= 500 ? "The server failed. Its terminal may say why." : text, response.status);
}

/**
 * Calls a method of the server's `Workspace`.
 * @template {keyof Replies} Name
 * @param {Name} name
 * @param {object} values
 */
export function call(name, values = {}) {
  const headers = { "content-type": "application/json" };
  const reply = request(name, { method: "POST", headers, body: JSON.stringify(values), priority: "high" });
  return /** @type {Promise<Replies[Name]>} */ (reply);
}

/**
 * Waits a while for a state of another version than `known`. It is null if the server is lost.
 * @param {number} known
 */
export function fetchState(known) {
  const reply = request(`state/${known}`, { signal: AbortSignal.timeout(PATIENCE) }).catch(() => null);
  return /** @type {Promise<State | null>} */ (reply);
}

/** @typedef {"small" | "large" | "full"} Size */
/** @type {(id: number, size?: Size | "place" | "heat") => string} */
export const imageAddress = (id, size = "small") => `images/${size}/${id}`;
