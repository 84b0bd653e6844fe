// The shapes of what the server says. `Workspace` in workspace.py is the other side.

/** @typedef {readonly [label: string, aside: "" | "none" | "skipped"]} Mark A class, or why an image has none. */
/** @typedef {[x: number, y: number, width: number, height: number, label: string]} Box In fractions of its image. */
/** @typedef {[low: number, high: number]} Interval */
/** @typedef {{ count: number, here: number, guessed: number }} Counts `count` includes other piles' labels. */
/** @typedef {{ name: string, key: string } & Counts} Class */
/** @typedef {[number: number, text: string, undo: number | null, listed: number | null]} Notice */

/**
 * @typedef {object} Estimate
 * @property {number} accuracy
 * @property {Interval | null} interval Only a spot check gives one.
 * @property {number} mean_recall
 * @property {[Mark, number]} worst
 * @property {number} checks The spot-checked images that the figures rest on.
 * @property {number | null} more_checks
 * @property {number} guessed
 * @property {number} accepted
 */

/** @typedef {{ size: number, left: number, skipped: number, next: number }} SpotCheck `next` is a new one's size. */

/**
 * @typedef {object} Model
 * @property {boolean} improved
 * @property {boolean} can_switch
 * @property {{ first: number, improved: number, tested: number } | null} comparison
 */

/**
 * @typedef {object} State
 * @property {number} version
 * @property {number} revision
 * @property {number} answered
 * @property {number} pile_version
 * @property {boolean} is_answered
 * @property {boolean} is_settled
 * @property {boolean} is_ready
 * @property {boolean} has_guesses
 * @property {boolean} has_heat
 * @property {boolean} is_inspection Whether only a normal class has labels.
 * @property {"ok" | "absent" | "empty" | "unreadable"} pile
 * @property {string} title
 * @property {string} table
 * @property {number} images
 * @property {number} marked
 * @property {[done: number, total: number]} embedded
 * @property {[done: number, total: number] | null} reread While the pile is read anew, to look more closely.
 * @property {Class[]} classes
 * @property {Counts} none
 * @property {number} skipped
 * @property {number} unreadable
 * @property {number} missing
 * @property {number} elsewhere
 * @property {Estimate | null} estimate
 * @property {SpotCheck} spot_check
 * @property {["tuning" | "comparing" | "applying" | "switching", number] | null} improving
 * @property {Model} model
 * @property {{ name: string, stage: "waiting" | "writing", done: number, total: number } | null} exporting
 * @property {string[]} warnings
 * @property {string[]} problems
 * @property {Notice[]} notices
 */

/**
 * @typedef {object} Image
 * @property {number} id
 * @property {string} name
 * @property {Mark} mark
 * @property {[Mark, number] | null} guess
 * @property {Mark[]} rejected
 * @property {Box[]} boxes
 * @property {boolean} suspect
 * @property {boolean} confirmed
 * @property {boolean} elsewhere
 * @property {number} copies
 * @property {string | null} error
 */

/** @typedef {[box: Box, confidence: number]} Find */
/** @typedef {{ images: number[], guess: Mark | null, mark?: Mark | null }} Section */
/** @typedef {{ revision: number, is_early: boolean, sections: Section[], start: number, empty: string | null }} Listing */
/** @typedef {{ revision: number, images: Image[] }} Described */
/** @typedef {{ width: number, height: number, taken: string | null, is_burst: boolean, neighbours: Image[] }} Details */
/** @typedef {{ id: number, name: string, before: Mark, after: Mark }} Change */
/** @typedef {{ text: string, images: number[], count: number, changes: Change[] }} Explanation */

/** @typedef {"mark" | "reject" | "confirm" | "set_boxes" | "add_class" | "rename_class" | "set_key" | "undo"} Edit */

/**
 * @typedef {Record<Edit, number> & {
 *   view: Listing,
 *   describe: Described,
 *   nearest: Described,
 *   details: Details,
 *   finds: Find[],
 *   explain: Explanation,
 *   history: { undo: number[], redo: number[] },
 *   class_named: { name: string, exists: boolean },
 *   export: string,
 *   tuning_seconds: number,
 * } & Record<"dismiss" | "start_spot_check" | "cancel_spot_check", null>
 *   & Record<"improve" | "cancel_improving" | "cancel_export" | "use_model", null>
 * } Replies By the name of the call. An edit's is its revision.
 */

export {};
