// Models from the hub or a folder's URL, kept in the browser's cache and read from there a piece at a time.

import { Download, versionOf } from "./download.js";
import { ShadelateError } from "./error.js";
import { notify } from "./runtime.js";

/** @import { LoadOptions } from "./types.js" */

const CACHE = "shadelate";
/** An entry beside a model's files, once it has loaded from them. It holds the model's name. */
const WHOLE = ".shadelate";
const HUB_ID = /^[a-z0-9][\w.-]*(\/[a-z0-9][\w.-]*)?$/i;
const WEIGHTS = /\.(safetensors|bin)$/;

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

/** One model's files. The module calls `size` and `read`. */
class ModelFiles {
  #store;
  #folder;
  #isWhole;
  #hasSubstitute;
  #isAllCached = true;
  /** @type {Map<string, { blob: Blob, read: number } | null>} */
  #files = new Map();

  /**
   * @param {Store} store
   * @param {string} model
   * @param {string} folder
   * @param {boolean} isWhole
   * @param {boolean} hasSubstitute
   */
  constructor(store, model, folder, isWhole, hasSubstitute) {
    this.model = model;
    this.#store = store;
    this.#folder = folder;
    this.#isWhole = isWhole;
    this.#hasSubstitute = hasSubstitute;
  }

  get hasWeights() {
    return [...this.#files].some(([name, file]) => file && WEIGHTS.test(name));
  }

  async finish() {
    for (const [name, file] of this.#files) {
      if (file && WEIGHTS.test(name)) this.#tell("load", name, file.blob.size, file.blob.size);
    }
    if (!this.#isAllCached) return;
    await this.#store.cache?.put(this.#folder + WHOLE, new Response(this.model)).catch(() => {});
  }

  /** @param {string} file */
  async size(file) {
    if (!this.#files.has(file)) {
      const url = this.#folder + file.split("/").map(encodeURIComponent).join("/");
      const { locks } = navigator;
      // Another tab may be downloading it.
      const get = () => this.#get(file, url);
      const blob = await (locks ? locks.request(url, { signal: this.#store.options.signal }, get) : get());
      this.#files.set(file, blob && { blob, read: 0 });
    }
    return this.#files.get(file)?.blob.size;
  }

  /**
   * @param {string} name
   * @param {number} offset
   * @param {number} length
   */
  async read(name, offset, length) {
    const file = /** @type {{ blob: Blob, read: number }} */ (this.#files.get(name));
    const { size } = file.blob;
    const buffer = await file.blob
      .slice(offset, offset + length)
      .arrayBuffer()
      .catch((error) => {
        throw new ShadelateError("Download", `cannot read ${name} of ${this.model} from the cache: ${error.message}`);
      });
    const hundredth = () => Math.floor((100 * file.read) / size);
    const before = hundredth();
    file.read = Math.min(file.read + length, size);
    if (WEIGHTS.test(name) && hundredth() > before) this.#tell("load", name, file.read, size);
    return new Uint8Array(buffer);
  }

  /**
   * @param {"download" | "load"} stage
   * @param {string} file
   * @param {number} done
   * @param {number} total
   */
  #tell(stage, file, done, total) {
    notify(this.#store.options.onProgress, { stage, model: this.model, file, done, total });
  }

  /**
   * A cached model of the hub is used without asking for a newer one. A folder is its owner's to change.
   * @param {string} file
   * @param {string} url
   */
  async #get(file, url) {
    const { cache, options } = this.#store;
    const [cached, isOnHub] = [await cache?.match(url), HUB_ID.test(this.model)];
    const fallback = this.#isWhole ? cached : undefined;
    if (fallback && (isOnHub || this.#store.outage)) return fallback.ok ? fallback.blob() : null;

    /** @type {Record<string, string>} */
    const headers = isOnHub && options.token ? { Authorization: `Bearer ${options.token}` } : {};
    const download = new Download(url, headers, options.signal);
    const mayGiveWay = this.#hasSubstitute && file === "config.json";
    try {
      if (mayGiveWay && this.#store.outage) throw this.#store.outage;
      const response = await download.request({ isHasty: mayGiveWay || Boolean(fallback) }).catch((error) => {
        this.#store.outage = error;
        throw error;
      });
      return await this.#take(file, url, download, response, cached);
    } catch (error) {
      if (error instanceof ShadelateError) throw error;
      if (fallback && this.#store.outage) return fallback.ok ? fallback.blob() : null;
      const cause = describe(/** @type {Error} */ (error), url);
      if (mayGiveWay) throw new ShadelateError("ModelNotFound", `${this.model} (${cause})`);
      throw new ShadelateError("Download", `cannot download ${file} of ${this.model}: ${cause}`);
    } finally {
      download.close();
    }
  }

  /**
   * @param {string} file
   * @param {string} url
   * @param {Download} download
   * @param {Response} response
   * @param {Response | undefined} cached
   */
  async #take(file, url, download, response, cached) {
    const { cache } = this.#store;
    // Many servers answer with their front page for a file that they lack.
    const isPage = response.ok && response.headers.get("content-type")?.startsWith("text/html");
    if (response.status === 404 || isPage) {
      if (file !== "config.json") await this.#keep(url, new Response(null, { status: 404 }));
      return null;
    }
    if ([401, 403].includes(response.status)) {
      const what = file === "config.json" ? this.model : `${file} of ${this.model}`;
      throw new ShadelateError("ModelNotFound", `${what} (the server answers ${response.status})`);
    }
    if (!response.ok) throw new Error(`the server answers ${response.status}`);

    const total = Number(response.headers.get("content-length"));
    const etag = versionOf(response) && `${versionOf(response)} ${total}`;
    if (etag && cached?.ok && versionOf(cached) === etag) return cached.blob();
    // Old and new files must not pass for one model.
    if (cached) await cache?.delete(this.#folder + WHOLE);

    /** @type {unknown} */
    let failure;
    const whole = (/** @type {Response} */ answer) => {
      const onBytes = (/** @type {number} */ done) =>
        this.#tell("download", file, done, total && Math.max(total, done));
      const body = download.body(answer, onBytes, (error) => {
        failure = error;
      });
      return new Response(body, { headers: etag ? { etag } : {} });
    };
    if (cache) {
      const stored = (await this.#keep(url, whole(response))) && (await cache.match(url));
      if (stored) return stored.blob();
      if (failure) throw failure;
      console.warn(`shadelate: the cache has no room for ${file} of ${this.model}, so each load will download it`);
    }
    const answer = cache ? await download.request() : response;
    if (!answer.ok) throw new Error(`the server answers ${answer.status}`);
    return whole(answer)
      .blob()
      .catch(() => Promise.reject(failure ?? new Error("the browser has no room for it")));
  }

  /**
   * @param {string} url
   * @param {Response} response
   */
  async #keep(url, response) {
    const isKept = await this.#store.cache?.put(url, response).then(
      () => true,
      () => false,
    );
    this.#isAllCached &&= Boolean(isKept);
    return isKept;
  }
}

/**
 * A browser does not tell a page why a request failed.
 * @param {Error} error
 * @param {string} url
 */
function describe(error, url) {
  if (!(error instanceof TypeError)) return error.message;
  if (!navigator.onLine) return "the browser is offline";
  const { origin } = new URL(url);
  return `${origin} cannot be reached${origin === location.origin ? "" : ", or does not allow this page (CORS)"}`;
}
