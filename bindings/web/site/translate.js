import { proxy } from "comlink";
import { showTranslation, source, target } from "../../../src/server/page/words.js";
import { Background, byId, copyOnClick, element, inWords, isAbort, showBusy, showDone, stop } from "./page.js";

/** @import { Doubt, Progress, TranslatorOptions } from "shadelate" */

const TYPING_MILLISECONDS = 400;

const [from, to, device, precision] = ["from", "to", "device", "precision"].map((id) => byId(id, HTMLSelectElement));
const [model, files] = ["model", "files"].map((id) => byId(id, HTMLInputElement));
const [doubts, results] = ["doubts", "results"].map((id) => byId(id, HTMLElement));
const encoding = byId("encoding", HTMLSelectElement);
const settings = [from, to, device, precision, model];
const background = new Background();

/** Typing translates only once the visitor has asked for this model, since a download is large. */
let isLive = false;
/** Counts the requests for the text. The answer to an older one is dropped. */
let latest = 0;
let timer = 0;
/** Files go one after another, and the text waits for them. */
let fileWork = Promise.resolve();
let filesLeft = 0;
let isTextWaiting = false;
let fileBatch = new AbortController();

function options() {
  const chosen = { from: from.value, to: to.value, device: device.value, precision: precision.value };
  return /** @type {TranslatorOptions} */ ({ ...chosen, model: model.value.trim() || undefined });
}

/**
 * @param {TranslatorOptions} options
 * @param {string | File} document
 * @param {() => boolean} isWanted
 */
async function translate(options, document, isWanted) {
  if (options.from === options.to) throw new Error("choose two different languages");
  const name = typeof document === "string" ? "" : ` ${document.name}`;
  let isOver = false;
  const onProgress = (/** @type {Progress | number} */ progress) => {
    if (isOver || !isWanted()) return;
    if (typeof progress === "number") {
      return showBusy(`Translating${name}…${isTextWaiting ? " Your text is next." : ""}`, progress || undefined);
    }
    const { stage, model, done, total } = progress;
    if (stage === "test") return showBusy("Testing this GPU, which is done only once…");
    const size = total > 1e7 ? `, ${Math.round(total / 1e6)} MB` : "";
    showBusy(`${stage === "download" ? "Downloading" : "Loading"} ${model}${size}…`, size ? done / total : undefined);
  };
  showBusy(isLive ? "Translating…" : "Looking for a model…");
  try {
    return await background.run((api) => api.translate(options, document, encoding.value, proxy(onProgress)));
  } finally {
    isOver = true;
  }
}

/**
 * Files that are still at work keep the line of status.
 * @type {typeof showDone}
 */
function report(text, mood) {
  if (filesLeft === 0) showDone(text, mood);
}

/**
 * The library's list of the models that it tried is for developers.
 * @param {unknown} error
 */
function explain(error) {
  const pair = inWords(error).match(/^No model for this language pair, [^.;]*/)?.[0];
  return pair ? `${pair}. Under Settings, you can name a multilingual model.` : inWords(error);
}

/** @param {Doubt[]} all */
function listDoubts(all) {
  return all.map(({ line, message }) => element("li", {}, `Line ${line}: ${message}.`));
}

/** @param {{ model: string, device: string, seconds: number }} result */
function showFinished({ model, device, seconds }) {
  isLive = true;
  report(`Translated in ${seconds.toFixed(1)} s by ${model}, on ${device === "CPU" ? "the CPU" : device}.`);
}

/** What is shown no longer belongs to the text or the settings. */
function outdate() {
  clearTimeout(timer);
  target.classList.add("stale");
  return ++latest;
}

async function translateText() {
  const request = outdate();
  const isWanted = () => request === latest;
  isTextWaiting = filesLeft > 0;
  await fileWork;
  isTextWaiting = false;
  if (!isWanted()) return;
  try {
    await background.run((api) => api.abort());
    const text = source.value;
    const result = text.trim() ? await translate(options(), text, isWanted) : undefined;
    if (!isWanted()) return;
    target.lang = to.value;
    target.classList.remove("stale");
    showTranslation(result?.text ?? "", result?.sentences);
    doubts.replaceChildren(...listDoubts(result?.doubts ?? []));
    if (result) showFinished(result);
    else report("Type or paste some text.");
  } catch (error) {
    if (isWanted() && !isAbort(error)) report(explain(error), "failed");
  }
}

/** @param {File[]} all */
function translateFiles(all) {
  const [chosen, { signal }] = [options(), fileBatch];
  for (const file of all) {
    const item = element("li", {}, `${file.name}: waiting`);
    results.append(item);
    filesLeft++;
    fileWork = fileWork.then(async () => {
      try {
        signal.throwIfAborted();
        item.replaceChildren(`${file.name}: translating`);
        const result = await translate(chosen, file, () => !signal.aborted);
        const download = file.name.replace(/\.pot$/i, ".po").replace(/\.[^.]*$/, (ending) => `.${chosen.to}${ending}`);
        const href = URL.createObjectURL(new Blob([result.text], { type: "application/octet-stream" }));
        item.replaceChildren(element("a", { href, download }, `Save ${download}`));
        item.append(element("ul", { className: "quiet" }, ...listDoubts(result.doubts)));
        filesLeft--;
        showFinished(result);
      } catch (error) {
        filesLeft--;
        if (signal.aborted || isAbort(error)) return item.replaceChildren(`${file.name}: stopped`);
        item.replaceChildren(element("span", { className: "failed" }, `${file.name}: ${explain(error)}`));
        report(explain(error), "failed");
      }
    });
  }
}

function onSettings() {
  const chosen = settings.filter((it) => it !== model).map(({ id, value }) => [id, value]);
  history.replaceState(null, "", `?${new URLSearchParams(chosen)}`);
  source.lang = from.value;
  const wasAtWork = isLive || !stop.hidden;
  isLive = false;
  if (wasAtWork && source.value.trim()) return translateText();
  outdate();
  report("");
}

byId("translate", HTMLElement).addEventListener("click", translateText);
source.addEventListener("keydown", ({ key, ctrlKey, metaKey }) => {
  if (key === "Enter" && (ctrlKey || metaKey)) translateText();
});
source.addEventListener("input", () => {
  outdate();
  if (isLive || !stop.hidden) timer = window.setTimeout(translateText, TYPING_MILLISECONDS);
});
for (const control of settings) control.addEventListener("change", onSettings);
byId("swap", HTMLElement).addEventListener("click", () => {
  [from.value, to.value] = [to.value, from.value];
  if (target.textContent && !target.classList.contains("stale")) source.value = target.textContent;
  showTranslation("");
  onSettings();
});
stop.addEventListener("click", () => {
  outdate();
  fileBatch.abort();
  fileBatch = new AbortController();
  background.run((api) => api.stop());
  showDone("Stopped.");
});
files.addEventListener("change", () => {
  translateFiles([...(files.files ?? [])]);
  files.value = "";
});
document.addEventListener("dragover", (event) => {
  if (event.dataTransfer?.types.includes("Files")) event.preventDefault();
});
document.addEventListener("drop", (event) => {
  if (!event.dataTransfer?.files.length) return;
  event.preventDefault();
  translateFiles([...event.dataTransfer.files]);
  results.scrollIntoView({ block: "nearest" });
});
byId("forget", HTMLElement).addEventListener("click", async () => {
  await background.run((api) => api.clearCache());
  if (stop.hidden) showDone("The kept models are deleted.");
});
copyOnClick(byId("copy", HTMLButtonElement), target);

try {
  showBusy("Starting…");
  const [codes, endings] = await background.run((api) => Promise.all([api.languages(), api.fileEndings()]));
  const names = new Intl.DisplayNames("en", { type: "language", languageDisplay: "standard" });
  const named = codes.map((code) => [names.of(code) ?? code, code]).sort(([a], [b]) => a.localeCompare(b));
  for (const select of [from, to]) select.append(...named.map(([name, code]) => new Option(name, code)));
  [from.value, to.value] = ["en", "fr"];
  const asked = new URLSearchParams(location.search);
  for (const select of [from, to, device, precision]) {
    const option = [...select.options].find(({ value }) => value === asked.get(select.id));
    if (option) option.selected = true;
  }
  files.accept = endings.map((ending) => `.${ending}`).join();
  showDone("");
} catch (error) {
  showDone(inWords(error), "failed");
}
