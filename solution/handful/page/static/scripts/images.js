// What this tab knows of the images in sight: their names, marks and guesses.

import { call } from "./api.js";
import { change } from "./changes.js";
import { OPEN, same } from "./marks.js";

const MOST_KEPT = 3000;

export class Images {
  #known = new Map();
  #fresh = new Set();
  #saving = new Map();
  #savedRevision = 0;
  #isFetching = false;

  constructor(onChange) {
    this.onChange = onChange;
  }

  get(id) {
    const known = this.#known.get(id), mark = this.#saving.get(id)?.mark;
    return known && mark ? { ...known, mark, isSaving: true } : known;
  }

  isFresh(id) {
    return this.#fresh.has(id);
  }

  forget() {
    this.#known = new Map();
    this.outdate();
  }

  outdate() {
    this.#fresh = new Set();
  }

  /** Fetches those of the ids that may have changed. `onChange` follows, and may ask again. */
  async watch(ids) {
    const wanted = ids.filter((id) => !this.#fresh.has(id));
    if (!wanted.length || this.#isFetching) return;
    this.#isFetching = true;
    if (this.#known.size > MOST_KEPT) {
      this.#known = new Map(ids.filter((id) => this.#known.has(id)).map((id) => [id, this.#known.get(id)]));
      this.#fresh = new Set(ids.filter((id) => this.#fresh.has(id)));
    }
    const known = this.#known, fresh = this.#fresh, reply = await call("describe", { images: wanted }).catch(() => null);
    this.#isFetching = false;
    if (!reply) return; // The next state tries again, or shows that the server is lost.
    for (const image of reply.revision >= this.#savedRevision ? reply.images : []) {
      known.set(image.id, image);
      fresh.add(image.id);
    }
    this.onChange();
  }

  /** Of any ids: what is on show, and otherwise what the server says now. */
  async describe(ids, shown) {
    const isShown = (id) => shown.has(id) && this.#known.has(id);
    const hidden = ids.filter((id) => !isShown(id)), known = ids.filter(isShown).map((id) => this.get(id));
    return hidden.length ? [...known, ...(await call("describe", { images: hidden })).images] : known;
  }

  /** Saves [ids, mark] pairs. They show as saving until the server has them on its disk. */
  async mark(pairs, seen, onlyOpen = false) {
    const isOpen = (id) => same(this.get(id)?.mark ?? OPEN, OPEN);
    const mine = pairs.flatMap(([ids, mark]) => ids.filter((id) => !onlyOpen || isOpen(id)).map((id) => [id, { mark }]));
    for (const [id, entry] of mine) this.#saving.set(id, entry);
    const values = { markings: pairs.map(([ids, mark]) => [ids, ...mark]), seen, only_open: onlyOpen };
    const saved = change("mark", values, () => this.mark(pairs, Number.MAX_SAFE_INTEGER, onlyOpen));
    this.onChange();
    const revision = await saved;
    this.#savedRevision = revision ?? this.#savedRevision;
    for (const [id, entry] of mine) {
      if (revision !== null && this.#known.has(id)) this.#known.get(id).mark = entry.mark;
      if (this.#saving.get(id) === entry) this.#saving.delete(id);
    }
    this.outdate();
    this.onChange();
  }
}
