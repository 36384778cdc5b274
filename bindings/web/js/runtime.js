// Starts the WebAssembly module, and polls its tasks.

import init from "./core/core.js";
import { fromCore, ShadelateError } from "./error.js";

/** After so long at work, the page gets a turn. */
const SLICE_MILLISECONDS = 12;

/** @type {Promise<{ memory: WebAssembly.Memory }> | undefined} */
let started;
let lastTurn = 0;

/** Vite's development server moves a package's scripts, and leaves its WebAssembly where it was installed. */
function movedModule() {
  const [modules, moved] = import.meta.url.split("/.vite/deps/");
  return moved ? { module_or_path: `${modules}/shadelate/core/core_bg.wasm` } : undefined;
}

export function start() {
  started ??= init(movedModule()).catch((cause) => {
    started = undefined;
    throw new ShadelateError("Download", `cannot load shadelate's WebAssembly: ${cause.message}`, { cause });
  });
  return started;
}

/** Lets events and rendering through. A timer would be slowed down in a background tab. */
async function giveTurn() {
  const { port1, port2 } = new MessageChannel();
  await new Promise((resolve) => {
    port1.onmessage = resolve;
    port2.postMessage(null);
  });
  port1.close();
  lastTurn = performance.now();
}

/** @param {AbortSignal} [signal] */
export function checkedSignal(signal) {
  if (!signal || signal instanceof AbortSignal) return signal;
  throw new ShadelateError("Options", "the option `signal` must be an AbortSignal, such as a controller's `signal`");
}

/**
 * @param {AbortSignal} own
 * @param {AbortSignal} [users]
 */
export function either(own, users) {
  return AbortSignal.any([own, checkedSignal(users) ?? own]);
}

/**
 * Settles as the promise does, unless the signal comes first.
 * @template T
 * @param {Promise<T>} promise
 * @param {AbortSignal} [signal]
 * @returns {Promise<T>}
 */
export function abortable(promise, signal) {
  if (!signal) return promise;
  return new Promise((resolve, reject) => {
    const abort = () => reject(signal.reason);
    if (signal.aborted) abort();
    signal.addEventListener("abort", abort);
    promise.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  });
}

/**
 * Calls into the module.
 * @template T
 * @param {() => T} call
 */
export function inCore(call) {
  try {
    return call();
  } catch (error) {
    throw fromCore(error);
  }
}

/**
 * Runs a task to its end. A signal drops it wherever it stands.
 * @param {{ poll(wake: Function): any[] | undefined, free(): void }} task
 * @param {AbortSignal} [signal]
 */
export async function drive(task, signal) {
  let wake = () => {};
  const waker = () => wake();
  let hasCrashed = false;
  try {
    for (;;) {
      signal?.throwIfAborted();
      const woken = new Promise((resolve) => {
        wake = () => resolve(undefined);
      });
      const result = inCore(() => task.poll(waker));
      if (result) return result[0];
      await abortable(woken, signal);
      if (performance.now() - lastTurn > SLICE_MILLISECONDS) await giveTurn();
    }
  } catch (error) {
    hasCrashed = error instanceof ShadelateError && error.cause !== undefined;
    throw signal?.aborted ? signal.reason : error;
  } finally {
    // A crash leaves the task borrowed.
    if (!hasCrashed) task.free();
  }
}

/**
 * Calls a user's callback. What it throws is reported, and must not unwind through the module.
 * @template T
 * @param {((value: T) => void) | undefined} callback
 * @param {T} value
 */
export function notify(callback, value) {
  try {
    callback?.(value);
  } catch (error) {
    reportError(error);
  }
}

/**
 * Options as the module reads them. JSON would drop a function, or a number that is not finite, unnoticed.
 * @param {object} options
 */
export function toJson(options) {
  return JSON.stringify(options, (_, value) => {
    if (value instanceof Map) return Object.fromEntries(value);
    if (value instanceof RegExp) return `(?${value.flags.replace(/[^ims]/g, "")}:${value.source})`;
    if (typeof value === "bigint") return Number(value);
    if (typeof value === "function") return { function: value.name };
    return typeof value === "number" && !Number.isFinite(value) ? String(value) : value;
  });
}
