// Checks, sanitizes and times the kernels, as the command's `check`, `sanitize` and `bench` do.

import * as core from "./core/core.js";
import { openDevice } from "./device.js";
import { drive, inCore, notify, start } from "./runtime.js";

/**
 * @typedef {Record<string, string>} Edits Texts that replace built-in shaders, by their names under `shaders/`.
 * @typedef {{ edits?: Edits, signal?: AbortSignal }} KernelOptions
 * @typedef {{ file: string, line: number, action: string, source: string }} Side
 * @typedef {{ hazard: string, message: string, sides: Side[], times: number }} Finding
 */

/**
 * @typedef {object} Verdict It has the fields of `shadelate check --json`. These are the main ones.
 * @property {string} kernel
 * @property {"passed" | "failed" | "skipped"} status
 * @property {number} cases
 * @property {number} error
 * @property {number} tolerance
 * @property {string | null} failure The first failing case, in words.
 * @property {{ findings?: Finding[] }} [fault]
 * @property {string} [reason] Why it was skipped.
 * @property {{ text: string }} [counts] The sanitizer's counts of memory traffic.
 */

/**
 * @typedef {object} Lap
 * @property {string} kernel
 * @property {[number, number, number] | null} seconds The lower quartile, the median and the upper quartile.
 * @property {string | null} skipped
 * @property {string | null} failure
 */

/**
 * @typedef {{ stage: "check", done: number, total: number, verdict: Verdict } | { stage: "bench", part: string }} Step
 */

/** The names of all kernels, with the course's rungs and exercises. */
export async function kernels() {
  await start();
  return core.kernels();
}

/**
 * A kernel's files by their names: its own, and then those that it may include.
 * @param {string} kernel
 * @returns {Promise<Edits>}
 */
export async function sources(kernel) {
  await start();
  const texts = core.shaders();
  return Object.fromEntries(inCore(() => core.filesOf(kernel)).map((name) => [name, texts[name]]));
}

/**
 * Looks for races and other hazards, and counts memory traffic. It needs no GPU, and holds its thread for seconds.
 * @param {string} kernel
 * @param {{ edits?: Edits }} [options]
 * @returns {Promise<Verdict>}
 */
export async function sanitize(kernel, { edits = {} } = {}) {
  await start();
  return drive(core.sanitize(kernel, JSON.stringify(edits)));
}

/**
 * Each call has a device of its own, so a kernel that loses one spoils nothing.
 * @param {string} choice
 * @param {(device: core.OpenDevice) => core.Task} begin
 * @param {AbortSignal} [signal]
 */
async function onDevice(choice, begin, signal) {
  await start();
  const device = await openDevice(choice);
  try {
    return await drive(begin(device), signal);
  } finally {
    device.destroy();
  }
}

/**
 * Compares a kernel with the reference, on the GPU. The sanitizer goes first, since a hazard could hang that.
 * @param {string} kernel
 * @param {KernelOptions} [options]
 * @returns {Promise<Verdict>}
 */
export function check(kernel, { edits = {}, signal } = {}) {
  return onDevice("gpu", (device) => core.check(device, kernel, JSON.stringify(edits)), signal);
}

/**
 * Times a kernel on the GPU. One that is edited takes turns with the built-in one.
 * @param {string} kernel
 * @param {KernelOptions} [options]
 * @returns {Promise<{ case: string, rounds: number, laps: Lap[] }>}
 */
export function bench(kernel, { edits = {}, signal } = {}) {
  return onDevice("gpu", (device) => core.bench(device, kernel, JSON.stringify(edits)), signal);
}

/**
 * Checks every kernel, and then times generated models for about so many seconds. The text is Markdown.
 * @param {{ device?: "gpu" | "cpu", seconds?: number, onProgress?: (step: Step) => void, signal?: AbortSignal }} [options]
 * @returns {Promise<{ hasPassed: boolean, text: string }>}
 */
export function report({ device = "gpu", seconds = 120, onProgress, signal } = {}) {
  const tell = (/** @type {Step} */ step) => notify(onProgress, step);
  return onDevice(device, (opened) => core.report(opened, seconds, tell), signal);
}
