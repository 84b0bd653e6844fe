// The dialogs: a question, improving, exports and the large view.

import { call, imageAddress } from "./api.js";
import { $, element, redraw } from "./dom.js";
import { OPEN, caption, guessCaption, same } from "./marks.js";

for (const button of document.querySelectorAll("[data-close]")) button.onclick = () => button.closest("dialog").close();

/** Resolves to whether it was confirmed. */
function confirmed(dialog) {
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true }));
}

export function askYes(title, hint, needsText = false) {
  $("question-title").textContent = title;
  $("question-hint").textContent = hint;
  $("answer").hidden = $("answer").disabled = !needsText;
  return confirmed($("question"));
}

/** Resolves to a class's name, or to null. */
export async function askName(title, hint, value = "") {
  const answered = askYes(title, hint, true);
  $("answer").value = value;
  $("answer").select();
  return ((await answered) && $("answer").value.trim()) || null;
}

export async function askSeconds(usual) {
  $("minutes").value = Number((usual / 60).toFixed(2));
  return (await confirmed($("improving"))) ? 60 * $("minutes").value : null;
}

export function showExports(table) {
  $("exports-hint").textContent = `Your labels are already saved in ${table}. These go beside it, unless you give a whole path.`;
  $("exports").showModal();
}

for (const form of document.querySelectorAll("[data-export]")) {
  const [input, button, output] = form.elements;
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (button.ariaBusy === "true") return;
    button.ariaBusy = true;
    Object.assign(output, { className: "", value: "Writing…" });
    try {
      output.value = `✓ Written to ${await call("export", { name: form.dataset.export, path: input.value })}`;
    } catch (error) {
      Object.assign(output, { className: "error", value: error.message });
    }
    button.ariaBusy = false;
  };
}

export function drawLarge(image) {
  const { id, name, mark, guess, error } = image, picture = $("large-image");
  $("large-name").textContent = name;
  const hasBoth = guess && !same(mark, OPEN) && !same(mark, guess[0]);
  redraw($("large-caption"), image, () => [
    ...(error ? [element("p", {}, error)] : guess || !same(mark, OPEN) ? [caption(image)] : []),
    ...(hasBoth ? [guessCaption(guess)] : []),
  ]);
  if (picture.dataset.image === String(id)) return;
  picture.dataset.image = id;
  picture.removeAttribute("src"); // Or the last one would stay on show while this loads.
  picture.src = imageAddress(id, "large");
  $("nearest").replaceChildren();
  const show = ({ images }) => {
    if (picture.dataset.image !== String(id)) return;
    const figures = images.map((own) =>
      element("figure", { title: own.name }, element("img", { src: imageAddress(own.id), alt: own.name }), caption(own)),
    );
    $("nearest").replaceChildren(...(figures.length ? figures : [element("p", {}, "None to show.")]));
  };
  call("nearest", { image: id }).then(show, () => show({ images: [] }));
}

$("large").addEventListener("close", () => delete $("large-image").dataset.image);
