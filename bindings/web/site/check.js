import { proxy } from "comlink";
import { Background, byId, copyOnClick, element, inWords, isAbort, showBusy, showDone, stop } from "./page.js";

/** @import { Step, Verdict } from "shadelate/lab" */

const [device, seconds] = ["device", "seconds"].map((id) => byId(id, HTMLSelectElement));
const [report, verdicts, copy] = [
  byId("report", HTMLElement),
  byId("verdicts", HTMLTableElement),
  byId("copy", HTMLButtonElement),
];

/** @type {Background | undefined} */
let background;

/** @param {Verdict} verdict */
function addRow({ kernel, status, error, failure, reason }) {
  const result = element("td", { className: status }, [status, failure ?? reason].filter(Boolean).join(": "));
  const worst = element("td", {}, status === "passed" ? error.toExponential(1) : "");
  verdicts.tBodies[0].append(element("tr", {}, element("td", {}, kernel), result, worst));
  verdicts.hidden = false;
}

async function run() {
  background?.terminate();
  const worker = new Background();
  background = worker;
  const options = { device: /** @type {"gpu" | "cpu"} */ (device.value), seconds: Number(seconds.value) };
  verdicts.tBodies[0].replaceChildren();
  report.hidden = verdicts.hidden = copy.disabled = true;

  let benchStart = 0;
  const onStep = (/** @type {Step} */ step) => {
    if (background !== worker) return;
    if (step.stage === "check") {
      addRow(step.verdict);
      return showBusy("Checking the kernels…", step.done / step.total);
    }
    benchStart ||= performance.now();
    showBusy(`${inWords(step.part).slice(0, -1)}…`, (performance.now() - benchStart) / 1000 / options.seconds);
  };
  try {
    showBusy("Starting…");
    const { hasPassed, text } = await worker.run((api) => api.report(options, proxy(onStep)));
    report.textContent = text;
    report.hidden = copy.disabled = false;
    verdicts.hidden = true;
    showDone(
      hasPassed ? "Everything passed." : "Something failed. Please send us the report.",
      hasPassed ? "passed" : "failed",
    );
  } catch (error) {
    if (!isAbort(error)) showDone(inWords(error), "failed");
  } finally {
    worker.terminate();
    if (background === worker) background = undefined;
  }
}

byId("run", HTMLElement).addEventListener("click", run);
stop.addEventListener("click", () => {
  background?.terminate();
  showDone("Stopped.");
});
copyOnClick(copy, report);
if (!("gpu" in navigator)) {
  device.value = "cpu";
  showDone("This browser has no WebGPU, so only the CPU can be checked.");
}
