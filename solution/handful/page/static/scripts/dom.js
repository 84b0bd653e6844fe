// Builds elements. Names only ever become text nodes, so none can be read as markup.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child || child === 0));
  return node;
}

/** Replaces a node's children only if `signature` is new, so focus and hover survive. */
export function redraw(node, signature, children) {
  const text = JSON.stringify(signature);
  if (node.signature === text) return;
  node.signature = text;
  const focused = [...node.children].indexOf(document.activeElement);
  node.replaceChildren(...children());
  node.children[focused]?.focus();
}

export const number = (value) => value.toLocaleString("en");
export const percent = (share) => `${Math.round(100 * share)}%`;
export const range = (from, to) => Array.from({ length: to - from + 1 }, (_, step) => from + step);
