// Finds models on the hub or at a folder's URL, and knows which are cached.

import { ShadelateError } from "./error.js";
import { HUB_ID, ModelFiles, WHOLE } from "./model_files.js";

/** @import { LoadOptions } from "./types.js" */

const CACHE = "shadelate";

/** A page that is not secure has no cache, and a private window may refuse it. */
async function openCache() {
  return globalThis.caches?.open(CACHE).catch(() => undefined);
}

/** @param {Cache | undefined} cache */
async function wholeModels(cache) {
  return ((await cache?.keys()) ?? []).map(({ url }) => url).filter((url) => url.endsWith(`/${WHOLE}`));
}

/**
 * The hub ids and URLs of the models that load with no network.
 * @returns {Promise<string[]>}
 */
export async function cachedModels() {
  const cache = await openCache();
  return Promise.all((await wholeModels(cache)).map(async (url) => (await (await cache?.match(url))?.text()) ?? url));
}

/** Deletes every cached model. Those that are loaded keep working. */
export async function clearCache() {
  await globalThis.caches?.delete(CACHE);
}

/** Where the models of one load are found. The module calls `isCached` and `open`. */
export class Store {
  /** @type {ModelFiles[]} */
  #opened = [];
  #whole;
  /**
   * Why a server could not be reached, so that it is not waited for twice.
   * @type {unknown}
   */
  outage;

  /**
   * @param {Cache | undefined} cache
   * @param {string[]} whole
   * @param {LoadOptions} options
   */
  constructor(cache, whole, options) {
    this.cache = cache;
    this.#whole = whole;
    this.options = options;
  }

  /** @param {LoadOptions} options */
  static async create(options) {
    const cache = await openCache();
    return new Store(cache, await wholeModels(cache), options);
  }

  /** @param {string} model */
  #folderOf(model) {
    const hub = String(this.options.hub ?? "https://huggingface.co").replace(/\/+$/, "");
    const address = HUB_ID.test(model) ? `${hub}/${model}/resolve/main` : model;
    const base = location.protocol === "blob:" ? location.origin : location.href;
    const url = /^(https?:|\.{0,2}\/)/i.test(address) && URL.canParse(address, base) && new URL(address, base);
    if (!url || url.search || url.hash) {
      throw new ShadelateError("Options", `${address} is neither a hub id nor a folder's URL`);
    }
    return url.href.replace(/\/*$/, "/");
  }

  /** @param {string} model */
  isCached(model) {
    return this.#whole.some((url) => url.endsWith(`/${model}/resolve/main/${WHOLE}`));
  }

  /**
   * @param {string} model
   * @param {boolean} hasSubstitute
   */
  open(model, hasSubstitute) {
    const folder = this.#folderOf(model);
    const files = new ModelFiles(this, model, folder, this.#whole.includes(folder + WHOLE), hasSubstitute);
    this.#opened.push(files);
    return files;
  }

  /** Ends a load that has succeeded. Returns the names of the models that it used. */
  async finish() {
    const used = this.#opened.filter((files) => files.hasWeights);
    for (const files of used) await files.finish();
    return used.map(({ model }) => model);
  }

  /**
   * A small text that is kept beside the models.
   * @param {string} name
   */
  async note(name) {
    return (await this.cache?.match(noteUrl(name)))?.text();
  }

  /**
   * @param {string} name
   * @param {string} text
   */
  async keepNote(name, text) {
    await this.cache?.put(noteUrl(name), new Response(text)).catch(() => {});
  }
}

/**
 * It is only a key, and is never fetched.
 * @param {string} name
 */
function noteUrl(name) {
  return `https://shadelate.invalid/${name}`;
}
