// One file over HTTP, which survives a network's passing faults.

import { abortable, either } from "./runtime.js";

const TRIES = 4;
/** A connection that is silent for so long counts as broken. */
const PATIENCE_MILLISECONDS = 30_000;
/** The same where something cached can take the file's place. */
const HASTY_MILLISECONDS = 5_000;

/**
 * @template T
 * @param {Promise<T>} promise
 * @param {number} milliseconds
 * @returns {Promise<T>}
 */
function within(promise, milliseconds) {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => reject(new Error("the server does not answer")), milliseconds);
    promise.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}

/**
 * What tells one version of a file from the next, if the server gives any such thing.
 * @param {Response} response
 */
export function versionOf({ headers }) {
  return headers.get("etag") ?? headers.get("last-modified");
}

export class Download {
  #url;
  #headers;
  #signal;
  #connection = new AbortController();

  /**
   * @param {string} url
   * @param {Record<string, string>} headers
   * @param {AbortSignal} [signal]
   */
  constructor(url, headers, signal) {
    this.#url = url;
    this.#headers = headers;
    this.#signal = signal;
  }

  close() {
    this.#connection.abort();
  }

  /**
   * The first answer that is no passing fault. A hasty request has one short try.
   * @param {{ isHasty?: boolean, offset?: number }} [how]
   */
  async request({ isHasty = false, offset = 0 } = {}) {
    const headers = { ...this.#headers, ...(offset > 0 && { Range: `bytes=${offset}-` }) };
    for (let tries = 1; ; tries++) {
      this.close();
      this.#connection = new AbortController();
      const signal = either(this.#connection.signal, this.#signal);
      try {
        const asked = fetch(this.#url, { headers, signal, cache: "no-store" });
        const response = await within(asked, isHasty ? HASTY_MILLISECONDS : PATIENCE_MILLISECONDS);
        if (response.status < 500 && ![408, 429].includes(response.status)) return response;
        throw new Error(`the server answers ${response.status}`);
      } catch (error) {
        if (isHasty || tries === TRIES || !navigator.onLine) throw error;
        await abortable(new Promise((resolve) => setTimeout(resolve, 250 * 2 ** tries)), this.#signal);
      }
    }
  }

  /**
   * The body of an answer. Where it breaks off, the rest is asked for.
   * @param {Response} first
   * @param {(done: number) => void} onBytes
   * @param {(error: unknown) => void} onFailure A stream's reader may hear only that it failed.
   */
  body(first, onBytes, onFailure) {
    const readerOf = (/** @type {Response} */ { body }) => (body ?? new Blob().stream()).getReader();
    let [reader, done, repeated, failures] = [readerOf(first), 0, 0, 0];
    const next = async () => {
      for (;;) {
        try {
          const { value } = await within(reader.read(), PATIENCE_MILLISECONDS);
          if (!value) return undefined;
          const fresh = value.subarray(repeated);
          repeated -= value.length - fresh.length;
          if (fresh.length === 0) continue;
          [done, failures] = [done + fresh.length, 0];
          return fresh;
        } catch (error) {
          if (++failures === TRIES) throw new Error("the connection keeps breaking off", { cause: error });
          const again = await this.request({ offset: done });
          if (!again.ok) throw new Error(`the connection broke off, and the server then answered ${again.status}`);
          if (versionOf(again) !== versionOf(first)) throw new Error("it changed while it was downloaded");
          // A server may ignore the range.
          [reader, repeated] = [readerOf(again), again.status === 206 ? 0 : done];
        }
      }
    };
    return new ReadableStream({
      async pull(controller) {
        const bytes = await next().catch((error) => {
          onFailure(error);
          throw error;
        });
        if (!bytes) return controller.close();
        controller.enqueue(bytes);
        onBytes(done);
      },
    });
  }
}
