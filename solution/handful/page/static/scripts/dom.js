// Builds elements. Names only ever become text nodes, so none can be read as markup.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} kind
 * @param {ParentNode} within
 */
export function find(selector, kind, within = document) {
  const node = within.querySelector(selector);
  if (node instanceof kind) return node;
  throw new Error(`The page has no ${kind.name} at ${selector}.`);
}

/** @param {string} id */
export const $ = (id) => find(`#${id}`, HTMLElement);
/** @param {string} id */
export const $button = (id) => find(`#${id}`, HTMLButtonElement);
/** @param {string} id */
export const $input = (id) => find(`#${id}`, HTMLInputElement);
/** @param {string} id */
export const $dialog = (id) => find(`#${id}`, HTMLDialogElement);

export const isAsking = () => document.querySelector("dialog[open]") !== null;

/**
 * The element that an event came from or through, if one matches.
 * @param {Event} event
 * @param {string} selector
 * @returns {HTMLElement | null}
 */
export const closest = ({ target }, selector) => (target instanceof Element ? target.closest(selector) : null);

/** @param {Child[]} children */
const present = (children) => children.flatMap((child) => child || []);

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {Child[]} children
 */
export function element(tag, properties = {}, ...children) {
  const node = document.createElement(tag);
  Object.assign(node, properties);
  node.append(...present(children));
  return node;
}

/** @type {WeakMap<Element, string>} */
const signatures = new WeakMap();

/**
 * Replaces a node's children only if `signature` is new, so focus, hover and a press survive.
 * @param {Element} node
 * @param {unknown} signature
 * @param {() => Child[]} children
 */
export function redraw(node, signature, children) {
  const text = JSON.stringify(signature);
  if (signatures.get(node) === text) return;
  signatures.set(node, text);
  const focused = [...node.children].findIndex((child) => child.matches(":focus"));
  node.replaceChildren(...present(children()));
  const heir = node.children[focused];
  if (heir instanceof HTMLElement) heir.focus();
}
