// What is always on show: progress, views, classes and accuracy.

import { $, element, number, percent, redraw } from "./dom.js";
import { NONE, SKIPPED, badge, same } from "./marks.js";
import { LISTED, VIEWS, isOfClass } from "./views.js";

const JOBS = { tuning: "Improving: fine-tuning", applying: "Improving: reading the pile" };

/** `open(view)` goes to a view, and `label(mark)` labels the selection. */
export function drawSummary(state, view, open, label) {
  document.title = `${state.title} · Handful`;
  $("title").textContent = state.title;
  drawProgress(state);
  drawLists(state, view, open);
  drawAccuracy(state);
  const marks = state.classes.map((own) => [own.name, ""]);
  const signature = state.classes.map(({ name, key }) => [name, key]);
  redraw($("chips"), signature, () =>
    marks.length
      ? marks.map((mark) => element("button", { onclick: () => label(mark), title: mark[0] }, ...badge(mark)))
      : [element("p", {}, "No classes yet. Select some images, and choose “Label as…” to name their class.")],
  );
  redraw($("class-names"), signature, () => marks.map(([value]) => element("option", { value })));
}

function drawProgress({ marked, images, embedded: [done, total], improving, problems }) {
  $("labelled").textContent = `${number(marked)} of ${number(images)} labelled`;
  $("labelled-bar").value = marked / (images || 1);
  $("working").hidden = !improving && (done === total || problems.length > 0);
  $("working-bar").value = improving ? improving[1] : done / (total || 1);
  $("working-text").textContent = improving
    ? `${JOBS[improving[0]]}, ${percent(improving[1])}`
    : done ? `Reading: ${number(done)} of ${number(total)}` : "Loading the model…";
  $("improve").textContent = improving ? "Cancel improving" : "Improve…";
}

function drawLists(state, current, open) {
  const row = (view, ...parts) => {
    const isCurrent = isOfClass(view) ? isOfClass(current) && same(view.subject, current.subject) : view.name === current.name;
    return element("button", { className: "row", ariaCurrent: isCurrent, onclick: () => open(view) }, ...parts);
  };
  const counts = (count, guessed) =>
    element("span", { className: "counts" }, number(count), guessed !== undefined && element("i", {}, ` · ${number(guessed)}`));
  const ofClass = (subject, { count, guessed }) =>
    row({ name: guessed ? "guessed" : "marked", subject }, ...badge(subject), counts(count, guessed));

  redraw($("views"), current, () => LISTED.map((name) => row({ name }, element("span", {}, VIEWS[name].title))));
  redraw($("classes"), [current, state.classes], () => state.classes.map((own) => ofClass([own.name, ""], own)));
  redraw($("others"), [current, state.none, state.skipped, state.unreadable, state.missing], () => [
    ofClass(NONE, state.none),
    ofClass(SKIPPED, { count: state.skipped }),
    ...(state.unreadable ? [row({ name: "unreadable" }, element("span", {}, "Unreadable"), counts(state.unreadable))] : []),
    ...(state.missing ? [element("p", { id: "missing" }, `Files not found: ${number(state.missing)}. Their labels stay in the table.`)] : []),
  ]);
}

function drawAccuracy({ estimate, spot_check: spot, has_guesses }) {
  const figure = (share, [low, high]) => [element("b", {}, percent(share)), ` (${percent(low)} to ${percent(high)})`];
  $("estimate").replaceChildren(
    ...(estimate
      ? [...figure(estimate.accuracy, estimate.interval), " on your labels, which are no random sample."]
      : ["Label a few images of two classes or more."]),
  );
  $("spot-result").replaceChildren(
    ...(spot?.interval ? [...figure(spot.right / spot.tested, spot.interval), ` in a spot check of ${spot.tested} guesses.`] : []),
  );
  $("spot-check").textContent = spot?.left ? `Spot check: ${spot.left} left` : "Spot check";
  $("spot-check").disabled = !has_guesses;
}
