// What the pages share: a worker, the line of status, and making elements.

import { wrap } from "comlink";

/** @import { Remote } from "comlink" */
/** @import { Api } from "./worker.js" */

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} _type
 */
export function byId(id, _type) {
  return /** @type {T} */ (document.getElementById(id));
}

/**
 * Strings among the children stay text.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {(Node | string)[]} children
 */
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const status = byId("status", HTMLElement);
const progress = byId("progress", HTMLProgressElement);
export const stop = byId("stop", HTMLButtonElement);

/**
 * @param {string} text
 * @param {number} [share] Left out, how much is done is not known.
 */
export function showBusy(text, share) {
  // A screen reader reads out each change.
  if (status.textContent !== text) status.textContent = text;
  status.className = "";
  if (share === undefined) progress.removeAttribute("value");
  else progress.value = share;
  progress.hidden = stop.hidden = false;
}

/**
 * @param {string} text
 * @param {"" | "passed" | "failed"} [mood]
 */
export function showDone(text, mood = "") {
  [status.textContent, status.className] = [text, mood];
  if (document.activeElement === stop) /** @type {HTMLElement} */ (document.querySelector(".primary")).focus();
  progress.hidden = stop.hidden = true;
}

/** @param {unknown} error */
export function inWords(error) {
  const message = error instanceof Error ? error.message : String(error);
  return `${message[0].toUpperCase()}${message.slice(1)}${message.endsWith(".") ? "" : "."}`;
}

/**
 * Copies on a click, and says so on the button for a moment.
 * @param {HTMLButtonElement} button
 * @param {HTMLElement} from
 */
export function copyOnClick(button, from) {
  const label = button.textContent;
  button.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(from.textContent ?? "");
      button.textContent = "Copied";
    } catch {
      getSelection()?.selectAllChildren(from);
      button.textContent = "Selected; copy it by hand";
    }
    setTimeout(() => {
      button.textContent = label;
    }, 2000);
  });
}

/** All work is done on another thread, so the page never waits for it. */
export class Background {
  #worker = new Worker(new URL("./worker.js", import.meta.url), { type: "module" });
  /** @type {Remote<Api>} */
  #api = wrap(this.#worker);
  /** @type {Set<(error: Error) => void>} */
  #waiting = new Set();
  /** @type {Error | undefined} */
  #end;

  constructor() {
    this.#worker.onerror = () => this.terminate(new Error("this page's worker has failed; reload the page"));
  }

  /**
   * @template T
   * @param {(api: Remote<Api>) => Promise<T>} call
   * @returns {Promise<T>}
   */
  run(call) {
    return new Promise((resolve, reject) => {
      if (this.#end) throw this.#end;
      this.#waiting.add(reject);
      call(this.#api)
        .then(resolve, reject)
        .finally(() => this.#waiting.delete(reject));
    });
  }

  /** Ends even work that never yields. */
  terminate(reason = /** @type {Error} */ (new DOMException("stopped", "AbortError"))) {
    this.#worker.terminate();
    this.#end = reason;
    for (const reject of this.#waiting) reject(reason);
  }
}

/** @param {unknown} error */
export function isAbort(error) {
  return /** @type {Error} */ (error)?.name === "AbortError";
}
