// Joins the parts of the page. A list keeps its order until the user asks for another.

import { LOST, call, follow } from "./api.js";
import { change, setLost, step } from "./changes.js";
import { askName, askSeconds, askYes, drawLarge, showExports } from "./dialogs.js";
import { $, element, number, range, redraw } from "./dom.js";
import { Grid } from "./grid.js";
import { Images } from "./images.js";
import { listenToKeys } from "./keys.js";
import { NONE, OPEN, SKIPPED, badge, caption, lookOf, same, setClasses } from "./marks.js";
import { complain, showLasting } from "./messages.js";
import { Selection } from "./selection.js";
import { drawSummary } from "./summary.js";
import { VIEWS, emptyText, isOfClass, titleOf } from "./views.js";

let state = null;
let view = null;
/** The list on show: its revision of the labels, and whether it only fills a wait. Null while it loads. */
let list = null;

const images = new Images(() => grid.draw());
const grid = new Grid($("grid"), { drawTile, drawHeader, onDrawn });
const selection = new Selection(grid, () => grid.draw());
const idsInSight = () => [...grid.tiles.keys()].map((place) => grid.images[place]);
const attempt = (name, values) => call(name, values).then(() => true, (error) => complain(error.message));

async function open(wanted) {
  view = wanted;
  list = null;
  sessionStorage.setItem(location.pathname, JSON.stringify(view));
  $("large").close();
  $("grid").ariaBusy = true;
  drawView();
  const found = await call("view", view).catch((error) => complain(error.message));
  if (view !== wanted) return;
  list = { ...(found ?? { sections: [], revision: 0 }), state, rejected: new Set() };
  images.forget();
  Object.assign(selection, { places: new Set(), cursor: 0 });
  grid.show(list.sections, ["groups", "guesses"].includes(view.name) && !list.is_early);
  selection.set([], 0);
  $("grid").ariaBusy = false;
  if (!document.querySelector("dialog[open]")) $("grid").focus();
  drawView();
}

function drawView() {
  drawSummary(state, view, open, actions.label);
  $("view-title").textContent = titleOf(view);
  $("view-hint").textContent = list?.is_early
    ? "Handful is still reading the pile. You can start on these meanwhile."
    : VIEWS[view.name].hint;
  $("empty").hidden = Boolean(list && grid.images.length);
  $("empty").textContent = list ? emptyText(view, state) : "";
  $("class-tools").hidden = !isOfClass(view) || same(view.subject, SKIPPED);
  $("rename").hidden = $("delete").hidden = !view.subject?.[0];
  for (const name of ["guessed", "marked"]) $(`show-${name}`).ariaPressed = view.name === name;
  const facts = (own) => JSON.stringify([own.answered, own.embedded, own.images, own.has_guesses]);
  const isOld = Boolean(list) && facts(list.state) !== facts(state);
  $("refresh").classList.toggle("due", isOld);
  // A list may change by itself only while nobody can be working on it.
  const isUntouched = !selection.places.size && !selection.cursor && !document.querySelector(".tile:hover, dialog[open]");
  const hasWaited = list?.is_early && state.is_ready && state.revision === list.revision && isUntouched;
  if (hasWaited || (isOld && !grid.images.length && !document.querySelector("dialog[open]"))) actions.refresh();
}

function drawTile(tile, place) {
  const image = images.get(grid.images[place]), canAccept = Boolean(grid.sectionAt(place).guess);
  tile.ariaSelected = selection.places.has(place);
  tile.classList.toggle("cursor", place === selection.cursor);
  tile.dataset.fresh = images.isFresh(grid.images[place]);
  if (!image) return;
  tile.title = image.name;
  redraw(tile.children[1], [image, lookOf(image.mark), image.guess && lookOf(image.guess[0])], () => [caption(image)]);
  if (tile.querySelector("button")) return; // Replacing one during a press would lose the click.
  const button = (className, text, onclick) => element("button", { className, onclick, tabIndex: -1 }, text);
  tile.append(button("enlarge", "View", () => enlarge(place)));
  if (canAccept) tile.append(button("down primary", "Accept to here", () => acceptDownTo(place)));
}

function drawHeader(section, place) {
  const title = section.guess ? badge(section.guess) : [element("span", { className: "name" }, `Group ${place + 1}`)];
  const select = () => selection.selectSection(section);
  return [...title, element("button", { tabIndex: -1, onclick: select }, `Select ${section.images.length}`)];
}

function onDrawn() {
  const count = selection.places.size, isEmpty = !grid.images.length;
  $("targets").textContent = count ? `${number(count)} selected` : isEmpty ? "" : "This image";
  for (const button of $("actions").querySelectorAll("button")) button.disabled = isEmpty;
  $("accept-down").disabled = !grid.sectionAt(selection.cursor)?.guess;
  $("grid").setAttribute("aria-activedescendant", `tile-${selection.cursor}`);
  const current = images.get(grid.images[selection.cursor]);
  if ($("large").open && current) drawLarge(current);
  images.watch(idsInSight());
}

function enlarge(place) {
  if (!grid.images.length) return;
  $("large").showModal();
  $("large").focus();
  selection.set(selection.places, place);
}

/** The ids that a label would go to. The cursor then moves on, and scrolls only if it led. */
function takeTargets() {
  if (!list || ($("large").open && !$("large-image").complete)) return []; // Nothing is labelled unseen.
  const followsCursor = $("large").open || !selection.places.size;
  const places = followsCursor && grid.images.length ? [selection.cursor] : selection.targets;
  if (!places.length) return [];
  const next = Math.min(places.at(-1) + 1, grid.images.length - 1);
  followsCursor ? selection.moveTo(next) : selection.set([], next);
  return places.map((place) => grid.images[place]);
}

/** Selected images are left out, also by any later accept further down. */
function acceptDownTo(place) {
  const section = list && grid.sectionAt(place);
  if (!section?.guess) return;
  list.rejected.delete(place);
  const above = range(section.first, place);
  for (const own of above) if (selection.places.delete(own)) list.rejected.add(own);
  const ids = above.filter((own) => !list.rejected.has(own)).map((own) => grid.images[own]);
  if (ids.length) images.mark([[ids, section.guess]], list.revision, true);
  selection.set(selection.places, Math.min(place + 1, grid.images.length - 1));
}

/** With no name, it is deleted. */
async function renameClass(name) {
  const [old] = view.subject, count = state.classes.find((own) => own.name === old)?.count ?? 0;
  const isMerge = name !== old && state.classes.some((own) => own.name === name);
  const question = name ? `Merge “${old}” into “${name}”?` : `Delete the class “${old}”?`;
  const effect = `${number(count)} labels are ${name ? "changed" : "removed"}, and no image. A copy of the table is kept.`;
  if ((isMerge || !name) && count && !(await askYes(question, effect))) return;
  if ((await change("rename_class", { old, new: name })) === null) return;
  open(name ? { name: "marked", subject: [name, ""] } : { name: "next" });
}

const actions = {
  label(mark) {
    const ids = takeTargets();
    if (ids.length) images.mark([[ids, mark]], list.revision);
  },
  async name() {
    const name = list && grid.images.length && (await askName("Label as", "Type the name of a class, old or new."));
    if (name) actions.label([name, ""]);
  },
  async accept() {
    const shown = new Set(idsInSight()), seen = list?.revision;
    const found = await images.describe(takeTargets(), shown).catch((error) => complain(`Not saved. ${error.message}`));
    const pairs = (found ?? []).filter(({ guess }) => guess).map(({ id, guess }) => [[id], guess[0]]);
    if (pairs.length) images.mark(pairs, seen, true);
  },
  "accept-down": () => acceptDownTo(selection.cursor),
  none: () => actions.label(NONE),
  skip: () => actions.label(SKIPPED),
  clear: () => actions.label(OPEN),
  enlarge: () => ($("large").open ? $("large").close() : enlarge(selection.cursor)),
  like: () => grid.images.length && open({ name: "like", subject: grid.images[selection.cursor] }),
  refresh: () => open({ ...view }),
  turn(by) {
    const rows = [...document.querySelectorAll("aside nav .row")];
    rows.at((rows.findIndex((row) => row.ariaCurrent === "true") + by) % rows.length).click();
  },
  undo: () => step("undo"),
  redo: () => step("redo"),
  "show-guessed": () => open({ ...view, name: "guessed" }),
  "show-marked": () => open({ ...view, name: "marked" }),
  async "add-class"() {
    const name = await askName("Add a class", "It gets the next free key.");
    if (name) change("add_class", { name });
  },
  async rename() {
    const name = await askName("Rename or merge", "To merge this class into another, give that one's name.", view.subject[0]);
    if (name) renameClass(name);
  },
  delete: () => renameClass(null),
  async "spot-check"() {
    if (state.spot_check?.left || (await attempt("start_spot_check"))) open({ name: "spot" });
  },
  async improve() {
    if (state.improving) return attempt("cancel_improving");
    const seconds = await askSeconds(state.tuning_seconds);
    if (seconds) attempt("improve", { seconds });
  },
  export: () => showExports(state.table),
  help: () => $("keys").showModal(),
};

function begin() {
  for (const [name, action] of Object.entries(actions)) $(name)?.addEventListener("click", () => action());
  // After a click, keys should act on the images again, not press that button once more.
  addEventListener("click", ({ detail, target }) => detail && !target.closest("dialog") && !document.querySelector("dialog[open]") && $("grid").focus());
  $("grid").ondblclick = ({ target }) => target.matches(".tile") && enlarge(Number(target.dataset.place));
  $("zoom").oninput = ({ target }) => Object.assign(grid, { wantedSide: target.valueAsNumber }).layOut();
  const markOf = (key) => state.classes.filter((own) => own.key === key).map((own) => [own.name, ""])[0];
  listenToKeys(grid, selection, actions, markOf);
  const hasLabels = state.classes.filter((own) => own.count).length > 1;
  open(JSON.parse(sessionStorage.getItem(location.pathname)) ?? { name: hasLabels ? "next" : "groups" });
}

follow((latest) => {
  setLost(!latest);
  showLasting(latest?.problems ?? [LOST], latest?.notices ?? [], (revision) => change("undo", { revision }));
  if (!latest) return;
  state = latest;
  setClasses(state.classes);
  document.body.dataset.guesses = state.is_answered ? "current" : "behind";
  images.outdate();
  view ? drawView() : begin();
  grid.draw();
  document.body.dataset.version = state.version;
});
