// Tells classes' names apart, and finds them from a few letters.

const SHORTEST_PART = 4;
const LONGEST_STEM = 5;
const BREAK = /[\s_\-./:(),]/;

/** @typedef {{ text: string, least: string }} Part `least` is the start of it that tells the name from others. */

/**
 * Cuts each name wherever it parts from another, so that what they share can be shortened first:
 * "Apodemus sylvaticus" beside "Apodemus flavicollis" is "Apodemus " and "sylvaticus".
 * @param {string[]} names
 * @returns {Part[][]}
 */
export function splitNames(names) {
  const spelt = names.map((name) => [...name]);
  return spelt.map((letters) => {
    const differences = new Set(spelt.map((other) => letters.findIndex((letter, place) => letter !== other[place])));
    const places = [...differences].filter((place) => place >= 0).sort((a, b) => a - b);
    const cuts = [0];
    for (const cut of places.map((place) => cutFor(letters, place))) {
      if (cut >= (cuts.at(-1) ?? 0) + SHORTEST_PART && cut < letters.length) cuts.push(cut);
    }
    return cuts.map((start, index) => {
      const end = cuts[index + 1] ?? letters.length;
      const last = Math.max(start, places.findLast((place) => place < end && !BREAK.test(letters[place] ?? "")) ?? 0);
      return { text: letters.slice(start, end).join(""), least: letters.slice(start, last + 1).join("") };
    });
  });
}

/**
 * Where to cut a name that differs from another at a place: at the start of that word, if that is near.
 * @param {string[]} letters
 * @param {number} place
 */
function cutFor(letters, place) {
  const word = letters.slice(0, place + 1).findLastIndex((letter) => BREAK.test(letter)) + 1;
  return place - word <= LONGEST_STEM ? word : place;
}

/**
 * Two names that fold alike are one class's.
 * @param {string} name
 */
export const folded = (name) => name.normalize("NFKC").toLowerCase().trim().replace(/\s+/g, " ");

/** @param {string} name */
const plain = (name) => folded(name).normalize("NFD").replace(/\p{M}/gu, "");

/**
 * How well typed text fits a name. Lower is better, and Infinity is not at all.
 * @param {string} typed
 * @param {string} name
 */
export function distance(typed, name) {
  const [text, whole] = [plain(typed), plain(name)];
  const words = whole.split(BREAK).filter(Boolean);
  const fits = [
    folded(typed) === folded(name),
    whole.startsWith(text),
    words.some((word) => word.startsWith(text)),
    isAbbreviation(text.split(BREAK).join(""), words),
    whole.includes(text),
  ];
  return fits.includes(true) ? fits.indexOf(true) : Number.POSITIVE_INFINITY;
}

/**
 * Whether the text is made of the starts of words, in order: "asyl" for Apodemus sylvaticus.
 * @param {string} text
 * @param {string[]} words
 */
function isAbbreviation(text, words) {
  const reached = new Set([0]);
  for (const word of words) {
    for (const start of [...reached]) {
      for (let length = 0; length < word.length && text[start + length] === word[length]; ) {
        reached.add(start + ++length);
      }
    }
  }
  return text !== "" && reached.has(text.length);
}
