// A text beside its translation, with their words linked. The server's page and the static site share this.

/**
 * @typedef {{ start: number, end: number }} Place In characters, as the library counts them.
 * @typedef {{ source: Place, target: Place }} Link
 * @typedef {{ source: string, text: string, alignment: Link[] }} Sentence
 * @typedef {{ start: number, end: number, id: string }} Word Linked words share an id.
 */

export const source = /** @type {HTMLTextAreaElement} */ (document.getElementById("source"));
export const target = /** @type {HTMLElement} */ (document.getElementById("target"));
const mirror = /** @type {HTMLElement} */ (document.getElementById("mirror"));

/**
 * Where one side of each link lies in the whole text.
 * @param {string} whole
 * @param {Sentence[]} sentences
 * @param {keyof Link} side
 * @returns {Word[]}
 */
function findWords(whole, sentences, side) {
  let done = 0;
  return sentences.flatMap((sentence, index) => {
    const text = side === "source" ? sentence.source : sentence.text;
    const at = whole.indexOf(text, done);
    if (at < 0) return [];
    done = at + text.length;
    const characters = [...text];
    const offset = (/** @type {number} */ count) => at + characters.slice(0, count).join("").length;
    return sentence.alignment.map((link) => ({
      start: offset(link[side].start),
      end: offset(link[side].end),
      id: `${index}-${link.source.start}`,
    }));
  });
}

/**
 * @param {HTMLElement} pane
 * @param {string} text
 * @param {Word[]} words
 */
function show(pane, text, words) {
  pane.replaceChildren();
  let done = 0;
  for (const { start, end, id } of words.sort((a, b) => a.start - b.start)) {
    if (start < done) continue;
    const word = Object.assign(document.createElement("span"), { textContent: text.slice(start, end) });
    word.dataset.link = id;
    pane.append(text.slice(done, start), word);
    done = end;
  }
  pane.append(text.slice(done));
}

/** @param {Sentence[]} sentences */
function showSource(sentences) {
  mirror.dir = source.matches(":dir(rtl)") ? "rtl" : "ltr";
  // A last, empty line has no height without the space.
  show(mirror, `${source.value} `, findWords(source.value, sentences, "source"));
}

/**
 * Shows the translation of the source as it now stands.
 * @param {string} text
 * @param {Sentence[]} sentences
 */
export function showTranslation(text, sentences = []) {
  show(target, text, findWords(text, sentences, "target"));
  showSource(sentences);
}

/** @param {Element | undefined} word */
function markLinked(word) {
  for (const marked of document.querySelectorAll(".linked")) marked.classList.remove("linked");
  for (const linked of document.querySelectorAll(`[data-link="${word?.getAttribute("data-link")}"]`)) {
    linked.classList.add("linked");
  }
}

/** @param {PointerEvent} event */
function markPointedWord({ clientX, clientY }) {
  markLinked(document.elementsFromPoint(clientX, clientY).find((element) => element.hasAttribute("data-link")));
}

/**
 * The arrow keys go through the translation's words.
 * @param {KeyboardEvent} event
 */
function moveToWord(event) {
  const step = { ArrowRight: 1, ArrowLeft: -1 }[event.key];
  if (!step || event.altKey || event.ctrlKey || event.metaKey || event.shiftKey) return;
  const words = [...target.querySelectorAll("span")];
  const current = words.findIndex((word) => word.matches(":focus"));
  const word = words[current < 0 ? 0 : current + (target.matches(":dir(rtl)") ? -step : step)];
  if (!word) return;
  event.preventDefault();
  word.title = mirror.querySelector(`[data-link="${word.dataset.link}"]`)?.textContent ?? "";
  word.tabIndex = -1;
  word.focus();
  markLinked(word);
}

source.addEventListener("input", () => showSource([]));
target.addEventListener("keydown", moveToWord);
document.addEventListener("pointermove", markPointedWord);
document.addEventListener("pointerdown", markPointedWord);
// The browser may have kept the text, or the user may have typed while this loaded.
showSource([]);
