// "Label as": finds a class from a few letters. A new class is a row of its own, never what a part of a name gives.

import { $, $dialog, $input, element } from "../dom.js";
import { clamp } from "../numbers.js";
import { answerOf } from "../panels/questions.js";
import { badge } from "./captions.js";
import { classMarks, NONE, nameOf, SKIPPED } from "./marks.js";
import { distance } from "./names.js";

/** @import { Mark } from "../server/replies.js" */
/** @typedef {{ mark: Mark, isNew: boolean }} Choice */

const [dialog, input] = [$dialog("picker"), $input("picker-text")];
/** @type {Choice[]} */
let choices = [];
let chosen = -1;

/**
 * @param {string} title
 * @returns {Promise<Choice | undefined>}
 */
export async function pickClass(title) {
  $("picker-title").textContent = title;
  input.value = "";
  search();
  return (await answerOf(dialog)) ? choices[chosen] : undefined;
}

function search() {
  const typed = input.value.trim();
  const found = [...classMarks(), NONE, SKIPPED]
    .map((mark) => ({ mark, isNew: false, far: distance(typed, nameOf(mark)) }))
    .filter(({ mark, far }) => far < (mark[0] ? Number.POSITIVE_INFINITY : 2))
    .sort((a, b) => a.far - b.far);
  choices = typed && found[0]?.far !== 0 ? [...found, { mark: [typed, ""], isNew: true }] : found;
  $("choices").replaceChildren(...choices.map(row));
  choose(typed ? 0 : -1);
}

/** @type {(choice: Choice, place: number) => HTMLElement} */
function row({ mark, isNew }, place) {
  const onclick = () => {
    choose(place);
    dialog.close("yes");
  };
  const parts = isNew
    ? [element("span", { className: "name" }, `+ New class “${mark[0]}”`), element("kbd", {}, "⇧↵")]
    : badge(mark);
  return element("li", { id: `choice-${place}`, className: isNew ? "new" : "", role: "option", onclick }, ...parts);
}

/** @param {number} place */
function choose(place) {
  chosen = place;
  [...$("choices").children].forEach((node, own) => {
    node.ariaSelected = String(own === chosen);
  });
  input.setAttribute("aria-activedescendant", `choice-${chosen}`);
  $("choices").children[chosen]?.scrollIntoView({ block: "nearest" });
}

input.oninput = search;
input.onkeydown = (event) => {
  if (event.isComposing || !["ArrowDown", "ArrowUp", "Enter"].includes(event.key)) return;
  event.preventDefault();
  if (event.key !== "Enter") return choose(clamp(chosen + (event.key === "ArrowUp" ? -1 : 1), 0, choices.length - 1));
  if (event.shiftKey && choices.at(-1)?.isNew) choose(choices.length - 1);
  if (choices[chosen]) dialog.close("yes");
};
