/**
 * @typedef {{ start: number, end: number }} Place In characters, as the server counts them.
 * @typedef {{ source: Place, target: Place }} Link
 * @typedef {{ source: string, text: string, alignment: Link[] }} Sentence
 * @typedef {{ code: string, name: string, targets: string[] }} Language
 * @typedef {{ start: number, end: number, id: string }} Word Linked words share an id.
 */

const from = /** @type {HTMLSelectElement} */ (document.getElementById("from"));
const to = /** @type {HTMLSelectElement} */ (document.getElementById("to"));
const key = /** @type {HTMLInputElement} */ (document.getElementById("key"));
const source = /** @type {HTMLTextAreaElement} */ (document.getElementById("source"));
const [mirror, target, status] = ["mirror", "target", "status"].map(
  (id) => /** @type {HTMLElement} */ (document.getElementById(id)),
);

/** @type {Language[]} */
const languages = await (await fetch("languages")).json();
const settings = await (await fetch("frontend/settings")).json();
let pending = new AbortController();
let timer = 0;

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
function show(pane, text, words = []) {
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

/** @param {Word[]} words */
function showSource(words = []) {
  mirror.dir = source.matches(":dir(rtl)") ? "rtl" : "ltr";
  // A last, empty line has no height without the space.
  show(mirror, `${source.value} `, words);
}

async function translate() {
  pending.abort();
  pending = new AbortController();
  const { signal } = pending;
  const q = source.value;
  status.textContent = q.trim() ? "Translating…" : "";
  if (!q.trim()) return show(target, "");
  try {
    const body = JSON.stringify({ q, source: from.value, target: to.value, api_key: key.value, alignment: true });
    const headers = { "Content-Type": "application/json" };
    const answer = await (await fetch("translate", { method: "POST", headers, body, signal })).json();
    if (answer.error) throw new Error(answer.error);
    target.lang = to.value;
    show(target, answer.translatedText, findWords(answer.translatedText, answer.sentences, "target"));
    showSource(findWords(q, answer.sentences, "source"));
    const detected = languages.find(({ code }) => code === answer.detectedLanguage?.language);
    /** @type {{ line: number, message: string }[]} */
    const doubts = answer.doubts ?? [];
    const notes = doubts.map(({ line, message }) => `Line ${line}: ${message}.`);
    status.textContent = [...(detected ? [`Detected ${detected.name}.`] : []), ...notes].join("\n");
  } catch (error) {
    if (signal.aborted) return;
    show(target, "");
    status.textContent = /** @type {Error} */ (error).message;
  }
}

/** @param {string} wanted The target to keep, if the source has it. */
function listTargets(wanted) {
  const sources = languages.filter(({ code }) => from.value === "auto" || code === from.value);
  const targets = languages.filter(({ code }) => sources.some((it) => it.code !== code && it.targets.includes(code)));
  to.replaceChildren(...targets.map(({ name, code }) => new Option(name, code, false, code === wanted)));
}

/** @param {PointerEvent} event */
function markLinkedWords({ clientX, clientY }) {
  const word = document.elementsFromPoint(clientX, clientY).find((element) => element.hasAttribute("data-link"));
  for (const marked of document.querySelectorAll(".linked")) marked.classList.remove("linked");
  for (const linked of document.querySelectorAll(`[data-link="${word?.getAttribute("data-link")}"]`)) {
    linked.classList.add("linked");
  }
}

const sources = languages.filter(({ targets }) => targets.length > 1);
from.append(new Option("Detect the language", "auto"), ...sources.map(({ name, code }) => new Option(name, code)));
from.value = settings.language.source.code;
listTargets(settings.language.target.code);
key.hidden = !settings.keyRequired;

from.addEventListener("change", () => listTargets(to.value));
for (const control of [from, to, key]) control.addEventListener("change", translate);
source.addEventListener("input", () => {
  pending.abort();
  showSource();
  clearTimeout(timer);
  timer = setTimeout(translate, settings.frontendTimeout);
});
document.addEventListener("pointermove", markLinkedWords);
document.addEventListener("pointerdown", markLinkedWords);
// The browser may have kept the text, or the user may have typed while this loaded.
showSource();
translate();
