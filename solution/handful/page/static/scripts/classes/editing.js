// Adds, renames, merges and deletes classes, and changes their keys.

import { classOnShow, open } from "../lists/list.js";
import { counted } from "../numbers.js";
import { say } from "../panels/messages.js";
import { ask, askText } from "../panels/questions.js";
import { call } from "../server/api.js";
import { change } from "../server/changes.js";
import { catchUp, state } from "../server/state.js";
import { lookOf, markNamed } from "./marks.js";

/** @import { Class, Edit } from "../server/replies.js" */

/** @type {(name: Edit, values: object) => Promise<void>} */
async function edit(name, values) {
  await change(name, values);
  await catchUp();
}

export async function addClass() {
  await askText({ title: "Add a class", hint: "It gets the next free key.", verb: "Add" }, (name) =>
    edit("add_class", { name }),
  );
}

export async function renameClass() {
  const own = classOnShow();
  if (!own) return;
  const question = {
    title: "Rename or merge",
    hint: "To merge this class into another, give that one's name.",
    verb: "Rename",
    value: own.name,
  };
  const into = await askText(question, async (typed) => {
    const { name, exists } = await call("class_named", { name: typed });
    if (exists && name !== own.name) return name;
    if (typed !== own.name) await edit("rename_class", { old: own.name, new: typed });
    return undefined;
  });
  if (!into || !(await mayChange(own, `Merge “${own.name}” into “${into}”?`, "changed", "Merge"))) return;
  await edit("rename_class", { old: own.name, new: into });
  void open({ name: "marked", subject: markNamed(into) });
}

export async function deleteClass() {
  const own = classOnShow();
  if (own && (await mayChange(own, `Delete the class “${own.name}”?`, "removed", "Delete"))) {
    await edit("rename_class", { old: own.name, new: null });
  }
}

/** @type {(own: Class, title: string, effect: string, verb: string) => Promise<boolean>} */
async function mayChange({ count, here }, title, effect, verb) {
  const others = count > here ? `, including ${counted(count - here, "label")} from other piles` : "";
  const hint = `${counted(count, "label is", "labels are")} ${effect}${others}. No image is touched, and a copy of the table is kept.`;
  return !count || (await ask(title, hint, [verb])) !== null;
}

export async function changeKey() {
  const own = classOnShow();
  if (!own) return;
  const question = {
    title: `The key for “${own.name}”`,
    hint: "One letter or digit, or nothing for no key. If another class has it, the two swap.",
    verb: "Set the key",
    value: own.key,
    mayBeEmpty: true,
  };
  await askText(question, async (typed) => {
    const other = state.classes.find(({ name, key }) => key && key === typed.toLowerCase() && name !== own.name);
    await edit("set_key", { name: own.name, key: typed });
    if (!other) return;
    const { key } = lookOf(markNamed(other.name));
    say(`${other.name} now has ${key ? `the key ${key.toUpperCase()}` : "no key"}.`);
  });
}
