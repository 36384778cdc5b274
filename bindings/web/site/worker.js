// The package, on a thread of its own.

import { expose } from "comlink";
import { clearCache, fileEndings, languages, Translator } from "shadelate";
import * as lab from "shadelate/lab";

/** @import { Progress, TranslatorOptions } from "shadelate" */

/** @type {{ key: string, loading: AbortController, translator: Promise<Translator> } | undefined} */
let current;
let calls = new AbortController();
/** @type {(progress: Progress) => void} */
let onLoading = () => {};

/**
 * The page has one model at a time.
 * @param {TranslatorOptions} options
 */
function translatorFor(options) {
  const key = JSON.stringify(options);
  if (current?.key === key) return current.translator;
  const [freed, loading] = [unload(), new AbortController()];
  const more = {
    hub: HUB,
    alignment: true,
    signal: loading.signal,
    onProgress: (/** @type {Progress} */ it) => onLoading(it),
  };
  const translator = freed.then(() => Translator.load({ ...options, ...more }));
  current = { key, loading, translator };
  translator.catch(() => {
    if (current?.translator === translator) current = undefined;
  });
  return translator;
}

async function unload() {
  const old = current;
  current = undefined;
  old?.loading.abort();
  await old?.translator.then((translator) => translator.dispose()).catch(() => {});
}

const api = {
  languages,
  fileEndings,
  clearCache,
  kernels: lab.kernels,
  sources: lab.sources,
  sanitize: lab.sanitize,
  check: lab.check,
  bench: lab.bench,

  /**
   * @param {{ device: "gpu" | "cpu", seconds: number }} options
   * @param {(step: lab.Step) => void} onProgress
   */
  report: (options, onProgress) => lab.report({ ...options, onProgress }),

  /**
   * @param {TranslatorOptions} options
   * @param {string | File} document
   * @param {string} encoding
   * @param {(progress: Progress | number) => void} onProgress
   */
  async translate(options, document, encoding, onProgress) {
    const { signal } = calls;
    onLoading = onProgress;
    const translator = await translatorFor(options);
    onProgress(0);
    const start = performance.now();
    const { text, sentences, doubts } = await translator.translateDocument(document, { encoding, signal, onProgress });
    const [{ model, device }, seconds] = [translator, (performance.now() - start) / 1000];
    return { text, sentences: typeof document === "string" ? sentences : [], doubts, model, device, seconds };
  },

  /** Ends the translations. A model that is on its way keeps coming. */
  abort() {
    calls.abort();
    calls = new AbortController();
  },

  /** Ends a download too. */
  stop() {
    api.abort();
    current?.loading.abort();
  },
};

/** @typedef {typeof api} Api */

expose(api);
