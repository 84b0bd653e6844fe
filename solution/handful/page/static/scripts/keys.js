// Turns key presses into the page's actions.

import { $, range } from "./dom.js";

/** `actions` are named as the buttons are. `markOf(key)` gives the class that has a key. */
export function listenToKeys(grid, selection, actions, markOf) {
  const pageOf = () => grid.columns * Math.max(1, Math.floor(grid.node.clientHeight / grid.rowHeight));
  const moves = {
    ArrowLeft: (place) => place - 1,
    ArrowRight: (place) => place + 1,
    ArrowUp: (place) => grid.nextRow(place, -1),
    ArrowDown: (place) => grid.nextRow(place, 1),
    PageUp: (place) => place - pageOf(),
    PageDown: (place) => place + pageOf(),
    Home: () => 0,
    End: () => Infinity,
  };
  const plain = {
    "/": actions.name, "-": actions.none, ".": actions.skip, Backspace: actions.clear, Delete: actions.clear,
    v: actions.enlarge, m: actions.like, r: actions.refresh, "?": actions.help,
    "[": () => actions.turn(-1), "]": () => actions.turn(1),
  };

  function actionFor(event) {
    const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
    const { shiftKey, target } = event, hasImages = grid.images.length > 0;
    // Many keyboards type [ and ] with AltGr, which Windows reports as Ctrl and Alt.
    if ((event.ctrlKey && !event.altKey) || event.metaKey) {
      const selectAll = () => selection.set(range(0, grid.images.length - 1));
      return { a: selectAll, z: shiftKey ? actions.redo : actions.undo, y: actions.redo }[key];
    }
    if (event.altKey && !"[]".includes(key)) return null;
    if (key === "Escape") return !$("large").open && (() => selection.set([]));
    if (key in moves) return hasImages && (() => (grid.node.focus(), selection.moveTo(moves[key](selection.cursor), shiftKey)));
    if ((key === "Enter" || key === " ") && (target.closest("button") || !hasImages)) return null;
    if (key === "Enter") return shiftKey ? actions["accept-down"] : actions.accept;
    if (key === " ") return () => (shiftKey ? selection.selectSection(grid.sectionAt(selection.cursor)) : selection.toggle(selection.cursor));
    const mark = markOf(key);
    return mark ? () => actions.label(mark) : plain[key];
  }

  addEventListener("keydown", (event) => {
    if (event.target.matches("input") || document.querySelector("dialog[open]:not(#large)")) return;
    const action = actionFor(event);
    if (!action) return;
    event.preventDefault();
    action();
  });
}
