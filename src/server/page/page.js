import { showTranslation, source, target } from "./words.js";

/** @typedef {{ code: string, name: string, targets: string[] }} Language */

const from = /** @type {HTMLSelectElement} */ (document.getElementById("from"));
const to = /** @type {HTMLSelectElement} */ (document.getElementById("to"));
const key = /** @type {HTMLInputElement} */ (document.getElementById("key"));
const status = /** @type {HTMLElement} */ (document.getElementById("status"));

/** @type {Language[]} */
const languages = await (await fetch("languages")).json();
const settings = await (await fetch("frontend/settings")).json();
let pending = new AbortController();
let timer = 0;

async function translate() {
  pending.abort();
  pending = new AbortController();
  const { signal } = pending;
  const q = source.value;
  status.textContent = q.trim() ? "Translating…" : "";
  if (!q.trim()) return showTranslation("");
  try {
    const body = JSON.stringify({ q, source: from.value, target: to.value, api_key: key.value, alignment: true });
    const headers = { "Content-Type": "application/json" };
    const answer = await (await fetch("translate", { method: "POST", headers, body, signal })).json();
    if (answer.error) throw new Error(answer.error);
    target.lang = to.value;
    showTranslation(answer.translatedText, answer.sentences);
    const detected = languages.find(({ code }) => code === answer.detectedLanguage?.language);
    /** @type {{ line: number, message: string }[]} */
    const doubts = answer.doubts ?? [];
    const notes = doubts.map(({ line, message }) => `Line ${line}: ${message}.`);
    status.textContent = [...(detected ? [`Detected ${detected.name}.`] : []), ...notes].join("\n");
  } catch (error) {
    if (signal.aborted) return;
    showTranslation("");
    status.textContent = /** @type {Error} */ (error).message;
  }
}

/** @param {string} wanted The target to keep, if the source has it. */
function listTargets(wanted) {
  const sources = languages.filter(({ code }) => from.value === "auto" || code === from.value);
  const targets = languages.filter(({ code }) => sources.some((it) => it.code !== code && it.targets.includes(code)));
  to.replaceChildren(...targets.map(({ name, code }) => new Option(name, code, false, code === wanted)));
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
  clearTimeout(timer);
  timer = setTimeout(translate, settings.frontendTimeout);
});
// The browser may have kept the text, or the user may have typed while this loaded.
translate();
