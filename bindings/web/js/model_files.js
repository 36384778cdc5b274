// One model's files, kept in the browser's cache and read from there a piece at a time.

import { Download, versionOf } from "./download.js";
import { ShadelateError } from "./error.js";
import { notify } from "./runtime.js";

/** @import { Store } from "./store.js" */

/** An entry beside a model's files, once it has loaded from them. It holds the model's name. */
export const WHOLE = ".shadelate";
export const HUB_ID = /^[a-z0-9][\w.-]*(\/[a-z0-9][\w.-]*)?$/i;
const WEIGHTS = /\.(safetensors|bin)$/;

/** The module calls `size` and `read`. */
export class ModelFiles {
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
