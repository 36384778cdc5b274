import { Editor } from "./editor.js";
import { Background, byId, element, inWords, isAbort, showBusy, showDone, stop } from "./page.js";

/** @import { Edits, Lap, Verdict } from "shadelate/lab" */

const STORED = "shadelate-lab:";
/** A place in a failure's text, such as `shaders/lib/rows.wgsl:12`. */
const PLACE = /shaders\/([\w/]+\.wgsl):(\d+)/g;

const [kernel, file] = ["kernel", "file"].map((id) => byId(id, HTMLSelectElement));
const sections = ["sanitized", "checked", "timed", "counted"].map((id) => byId(id, HTMLElement));
const [sanitized, checked, timed, counted] = sections;
const editor = new Editor(byId("code", HTMLElement), keepEdit, run);

let background = new Background();
let isRunning = false;
/** @type {Edits} */
let builtIn = {};
/**
 * Those of this visit, which do not depend on the browser's storage.
 * @type {Edits}
 */
const edited = {};
/** @type {{ file: string, line: number, message: string }[]} */
let faults = [];

/** @param {string} name */
function textOf(name) {
  try {
    return edited[name] ?? localStorage.getItem(STORED + name) ?? builtIn[name];
  } catch {
    return builtIn[name];
  }
}

/** @param {string} text */
function keepEdit(text) {
  edited[file.value] = text;
  faults = faults.filter((fault) => fault.file !== file.value);
  labelFiles();
  try {
    if (text === builtIn[file.value]) localStorage.removeItem(STORED + file.value);
    else localStorage.setItem(STORED + file.value, text);
  } catch {
    showDone("This browser cannot keep your edits past this visit.", "failed");
  }
}

function labelFiles() {
  for (const option of file.options) {
    option.text = option.value + (textOf(option.value) === builtIn[option.value] ? "" : " (edited)");
  }
}

function markFaults() {
  editor.mark(faults.filter((fault) => fault.file === file.value));
}

function openFile() {
  editor.open(textOf(file.value));
  markFaults();
}

/** @param {string} text */
function clearSections(text) {
  for (const section of sections) section.replaceChildren(text);
  for (const section of sections) section.className = "quiet";
  faults = [];
}

/**
 * @param {HTMLElement} section
 * @param {(Node | string)[]} children
 */
function fill(section, ...children) {
  section.className = "";
  section.replaceChildren(...children);
}

function interrupt() {
  if (!isRunning) return;
  background.terminate();
  [background, isRunning] = [new Background(), false];
}

async function openKernel() {
  interrupt();
  const name = kernel.value;
  history.replaceState(null, "", `#${name.replaceAll(" ", "_")}`);
  const sources = await background.run((api) => api.sources(name));
  if (name !== kernel.value) return;
  builtIn = sources;
  file.replaceChildren(...Object.keys(builtIn).map((name) => new Option(name, name)));
  labelFiles();
  clearSections("Not run yet.");
  openFile();
  showDone("");
}

/**
 * A failure's text, with a button for each place that it names.
 * @param {string} failure
 */
function describeFailure(failure) {
  const [text, places] = [element("pre", { className: "failure" }), [...failure.matchAll(PLACE)]];
  let done = 0;
  for (const { 0: label, 1: name, 2: number, index } of places.filter(([, name]) => name in builtIn)) {
    const onclick = () => {
      if (file.value !== name) {
        file.value = name;
        openFile();
      }
      editor.goTo(Number(number));
    };
    text.append(failure.slice(done, index), element("button", { type: "button", className: "place", onclick }, label));
    done = index + label.length;
    // The line that says what is wrong is the last one above that is not indented.
    const message =
      failure
        .slice(0, index)
        .split("\n")
        .findLast((line) => /^\S/.test(line)) ?? failure;
    faults.push({ file: name, line: Number(number), message });
  }
  text.append(failure.slice(done));
  markFaults();
  return text;
}

/**
 * @param {HTMLElement} section
 * @param {Verdict} verdict
 * @param {string} good
 */
function showVerdict(section, { status, cases, error, tolerance, failure, reason }, good) {
  if (status === "skipped") return fill(section, `Skipped: ${reason}.`);
  if (failure) return fill(section, element("span", { className: "failed" }, "Failed."), describeFailure(failure));
  const errors = `The worst error is ${error.toExponential(1)}, and the tolerance ${tolerance.toExponential(1)}.`;
  fill(section, element("span", { className: "passed" }, `${good} in ${cases} cases.`), ` ${errors}`);
}

/** @param {{ case: string, laps: Lap[] }} bench */
function showTimes({ case: shape, laps }) {
  const first = laps.find((lap) => lap.seconds)?.seconds;
  const milliseconds = (/** @type {number} */ seconds) => `${Number((1e3 * seconds).toPrecision(3))}`;
  const row = (/** @type {"th" | "td"} */ tag, /** @type {string[]} */ cells) =>
    element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  const rows = laps.map(({ kernel, seconds, skipped, failure }) => {
    if (!seconds || !first) return row("td", [kernel, skipped ?? failure ?? ""]);
    const [low, median, high] = seconds.map(milliseconds);
    return row("td", [kernel, median, `${low} to ${high}`, `${(first[1] / seconds[1]).toFixed(2)}x`]);
  });
  const table = element("table", {}, row("th", ["Kernel", "Median, ms", "Middle half", "Speed"]), ...rows);
  fill(timed, element("p", { className: "quiet" }, shape), table);
}

async function run() {
  interrupt();
  const [worker, name] = [background, kernel.value];
  const changed = Object.keys(builtIn).filter((name) => textOf(name) !== builtIn[name]);
  const options = { edits: Object.fromEntries(changed.map((name) => [name, textOf(name)])) };
  clearSections("Not run.");
  markFaults();
  isRunning = true;
  try {
    showBusy("Sanitizing…", 0.1);
    const clean = await worker.run((api) => api.sanitize(name, options));
    showVerdict(sanitized, clean, "No hazard");
    if (clean.failure) return showDone("It fails in the sanitizer, so it is not run on the GPU.", "failed");
    if (clean.counts) fill(counted, element("pre", { tabIndex: 0 }, clean.counts.text.trim()));

    showBusy("Checking on the GPU…", 0.4);
    const right = await worker.run((api) => api.check(name, options));
    showVerdict(checked, right, "Right");
    if (right.failure) return showDone("It fails on this GPU.", "failed");
    if (right.status === "skipped") return showDone("It passes in the sanitizer. This GPU cannot run it.");

    showBusy("Timing…", 0.7);
    const bench = await worker.run((api) => api.bench(name, options));
    showTimes(bench);
    if (bench.laps.some((lap) => lap.failure)) showDone("It passes its cases, but fails at a real size.", "failed");
    else showDone("It passes. Its times are below.", "passed");
  } catch (error) {
    if (!isAbort(error)) showDone(inWords(error), "failed");
  } finally {
    if (worker === background) isRunning = false;
  }
}

/** @param {string} name */
function groupOf(name) {
  if (name.startsWith("exercise")) return "Exercises, broken on purpose";
  if (/^(matmul|softmax|attention)_\d/.test(name)) return "The course";
  return /^(matvec|matmul|attention)/.test(name) ? "Fused kernels" : "Stages and search";
}

function showKernelOfAddress() {
  const asked = [...kernel.options].find(({ value }) => `#${value.replaceAll(" ", "_")}` === location.hash);
  (asked ?? kernel.options[0]).selected = true;
  return openKernel();
}

const showError = (/** @type {unknown} */ error) => isAbort(error) || showDone(inWords(error), "failed");
kernel.addEventListener("change", () => openKernel().catch(showError));
window.addEventListener("hashchange", () => showKernelOfAddress().catch(showError));
file.addEventListener("change", openFile);
byId("run", HTMLElement).addEventListener("click", run);
byId("revert", HTMLElement).addEventListener("click", () => {
  interrupt();
  editor.replace(builtIn[file.value]);
  clearSections("Not run yet.");
  markFaults();
  showDone("");
});
stop.addEventListener("click", () => {
  interrupt();
  showDone("Stopped.");
});

try {
  showBusy("Starting…");
  const names = await background.run((api) => api.kernels());
  for (const label of ["matmul_1", "exercise", "matvec", "embed"].map(groupOf)) {
    const options = names.filter((name) => groupOf(name) === label).map((name) => new Option(name, name));
    kernel.append(element("optgroup", { label }, ...options));
  }
  await showKernelOfAddress();
} catch (error) {
  showError(error);
}
