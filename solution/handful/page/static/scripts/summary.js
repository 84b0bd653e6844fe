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
    return element("button", { className: "row", ariaCurrent: isCurrent, view, onclick: () => open({ ...view }) }, ...parts);
  };
  const counts = () => element("span", { className: "counts" }, element("span"), element("i"));
  const ofClass = (subject) => row({ name: "marked", subject }, ...badge(subject), counts());
  const names = state.classes.map(({ name, key }) => [name, key]);

  redraw($("views"), current, () => LISTED.map((name) => row({ name }, element("span", {}, VIEWS[name].title))));
  redraw($("classes"), [current, names], () => names.map(([name]) => ofClass([name, ""])));
  redraw($("others"), [current, state.unreadable > 0], () => [
    ofClass(NONE),
    ofClass(SKIPPED),
    ...(state.unreadable ? [row({ name: "unreadable" }, element("span", {}, "Unreadable"), counts())] : []),
  ]);
  // Counts change all the time, and replacing a row during a press would lose the click.
  const figures = [...state.classes, state.none, { count: state.skipped }, { count: state.unreadable }];
  [...$("classes").children, ...$("others").children].forEach((node, place) => {
    const { count, guessed } = figures[place], [labelled, others] = node.lastChild.children;
    labelled.textContent = number(count);
    others.textContent = guessed === undefined ? "" : ` · ${number(guessed)}`;
    if (guessed !== undefined) node.view.name = guessed ? "guessed" : "marked";
  });
  $("missing").hidden = !state.missing;
  $("missing").textContent = `Files not found: ${number(state.missing)}. Their labels stay in the table.`;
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
