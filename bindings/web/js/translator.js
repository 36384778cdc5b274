import * as core from "./core/core.js";
import { expectText, fromCore, ShadelateError } from "./error.js";
import { Loaded } from "./loaded.js";
import { Runner } from "./runner.js";
import { checkedSignal, inCore, notify, start, toJson } from "./runtime.js";

/** @import { CallOptions, Generated, TranslatorOptions } from "./types.js" */

/**
 * @typedef {object} DocumentOptions
 * @property {string} [format] `text`, `paragraphs`, `html`, `markdown`, `mdx`, `srt`, `vtt`, `po` or `json`.
 *   By default it is that of a file's name, else `text`.
 * @property {string} [encoding] That of bytes with no byte order mark. By default, UTF-8.
 * @property {(share: number) => void} [onProgress] Hears about how much is done, from 0 to 1.
 */

/**
 * @typedef {object} Call The documents of one call, which are started and finished in order.
 * @property {(string | Uint8Array)[]} sources
 * @property {DocumentOptions} options
 * @property {string} search
 * @property {number} size
 * @property {number} started
 * @property {number} share
 * @property {Generated[]} results
 * @property {(error?: unknown) => void} end
 */

/** The codes of the languages that have a listed model to or from English. */
export async function languages() {
  await start();
  return core.languages();
}

/** The endings of the files that can be translated. */
export async function fileEndings() {
  await start();
  return core.endings();
}

/** Translates texts and documents. Calls that overlap share one batch. */
export class Translator extends Loaded {
  #runner;
  /** @type {Set<Call>} */
  #calls = new Set();
  /** @type {AbortController | undefined} */
  #run;

  /**
   * Use `load`.
   * @param {any} runner
   */
  constructor(runner) {
    super(runner);
    this.#runner = /** @type {Runner} */ (runner);
  }

  /**
   * Loads the model that the options name, or the best published one for their languages.
   * @param {TranslatorOptions} options
   */
  static async load(options) {
    return new Translator(await Runner.load("Translator", options ?? {}));
  }

  /**
   * Translates text of any length, and keeps its line breaks. Doubts go to the console.
   * @overload
   * @param {string} text
   * @param {CallOptions} [options]
   * @returns {Promise<string>}
   */
  /**
   * Translates texts together, which is much faster than one at a time.
   * @overload
   * @param {readonly string[]} text
   * @param {CallOptions} [options]
   * @returns {Promise<string[]>}
   */
  /**
   * @param {string | readonly string[]} text
   * @param {CallOptions} [options]
   * @returns {Promise<string | string[]>}
   */
  async translate(text, { signal, ...search } = {}) {
    const texts = Array.isArray(text) ? [...text] : [text];
    texts.forEach(expectText);
    const results = await this.#call(texts, {}, search, signal);
    const translations = results.map(({ text, doubts }, index) => {
      const place = texts.length > 1 ? `text ${index}, ` : "";
      for (const { line, message } of doubts) console.warn(`shadelate: ${place}line ${line}: ${message}`);
      return text;
    });
    return Array.isArray(text) ? translations : translations[0];
  }

  /**
   * Translates a document's prose, and leaves all else in it as it is.
   * @param {string | Blob | ArrayBuffer | ArrayBufferView} document A `File` is a `Blob`.
   * @param {DocumentOptions & CallOptions} [options]
   * @returns {Promise<Generated>}
   */
  async translateDocument(document, { format, encoding, onProgress, signal, ...search } = {}) {
    if (document instanceof File) format ??= inCore(() => core.formatOf(document.name));
    const [result] = await this.#call([await sourceOf(document)], { format, encoding, onProgress }, search, signal);
    notify(onProgress, 1);
    return result;
  }

  /**
   * @param {(string | Uint8Array)[]} sources
   * @param {DocumentOptions} options
   * @param {object} search
   * @param {AbortSignal} [signal]
   * @returns {Promise<Generated[]>}
   */
  #call(sources, options, search, signal) {
    return new Promise((resolve, reject) => {
      checkedSignal(signal)?.throwIfAborted();
      if (sources.length === 0) return resolve([]);
      const abort = () => call.end(signal?.reason);
      /** @type {Call} */
      const call = {
        ...{ sources, options, search: toJson(search), started: 0, share: 0, results: [] },
        size: sources.reduce((sum, { length }) => sum + length, 0),
        end: (error) => {
          if (!this.#calls.delete(call)) return;
          signal?.removeEventListener("abort", abort);
          if (call.results.length === sources.length) return resolve(call.results);
          reject(error);
          // The whole batch stops, and the others start again. So a small call is left to run out beside a large one.
          const isLargest = [...this.#calls].every(({ started, size }) => started === 0 || size <= call.size);
          if (call.started > call.results.length && isLargest) this.#run?.abort();
        },
      };
      signal?.addEventListener("abort", abort);
      this.#calls.add(call);
      if (!this.#run) this.#work();
    });
  }

  /** Runs the calls that search as the oldest does, until there are none left. */
  async #work() {
    while (this.#calls.size > 0) {
      const [{ search }] = this.#calls;
      const run = new AbortController();
      this.#run = run;
      const begin = (/** @type {core.Model} */ model) => {
        for (const call of this.#calls) call.started = call.results.length;
        return model.translate(search, () => this.#nextJob(search));
      };
      await this.#runner.call(begin, run.signal).catch((error) => {
        if (run.signal.aborted) return;
        for (const call of this.#calls) if (call.search === search) call.end(error);
      });
    }
    this.#run = undefined;
  }

  /** @param {string} search */
  #nextJob(search) {
    for (const call of this.#calls) {
      const { sources, options, results } = call;
      if (call.started === sources.length) continue;
      if (call.search !== search) return undefined;
      const index = call.started++;
      return {
        source: sources[index],
        format: String(options.format ?? "text"),
        encoding: String(options.encoding ?? "utf-8"),
        progress: (/** @type {number} */ share) => {
          if (share <= call.share || !this.#calls.has(call)) return;
          call.share = share;
          notify(options.onProgress, share);
        },
        resolve: (/** @type {Generated} */ result) => {
          if (results.push(result) === sources.length) call.end();
        },
        reject: (/** @type {Error} */ error) => {
          const { kind, message } = fromCore(error);
          call.end(new ShadelateError(kind, sources.length > 1 ? `text ${index}: ${message}` : message));
        },
      };
    }
    return undefined;
  }
}

/** @param {unknown} document */
async function sourceOf(document) {
  if (typeof document === "string") return document;
  const isBytes = document instanceof Blob || document instanceof ArrayBuffer || ArrayBuffer.isView(document);
  if (!isBytes) throw new ShadelateError("Input", "a document is a string, a file or bytes");
  // What is past the limit is refused unread. UTF-16 may take twice the bytes.
  const blob = new Blob([/** @type {BlobPart} */ (document)]).slice(0, 2 * core.maxDocumentBytes() + 4);
  return new Uint8Array(await blob.arrayBuffer());
}
