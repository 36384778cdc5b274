import { expectText, ShadelateError } from "./error.js";
import { Loaded } from "./loaded.js";
import { Runner } from "./runner.js";

/** @import { LoadOptions } from "./types.js" */

/** Makes one vector of each text, as sentence-transformers does. */
export class Embedder extends Loaded {
  #runner;

  /**
   * Use `load`.
   * @param {any} runner
   */
  constructor(runner) {
    super(runner);
    this.#runner = /** @type {Runner} */ (runner);
  }

  /**
   * Loads the model that the options name, else all-MiniLM-L6-v2.
   * @param {LoadOptions} [options]
   */
  static async load(options = {}) {
    return new Embedder(await Runner.load("Embedder", options));
  }

  /**
   * @overload
   * @param {string} text
   * @param {{ signal?: AbortSignal }} [options]
   * @returns {Promise<Float32Array>}
   */
  /**
   * Embeds texts together, which is much faster than one at a time.
   * @overload
   * @param {readonly string[]} text
   * @param {{ signal?: AbortSignal }} [options]
   * @returns {Promise<Float32Array[]>}
   */
  /**
   * @param {string | readonly string[]} text
   * @param {{ signal?: AbortSignal }} [options]
   * @returns {Promise<Float32Array | Float32Array[]>}
   */
  async embed(text, { signal, ...others } = {}) {
    for (const name in others) throw new ShadelateError("Options", `there is no option \`${name}\` here`);
    const texts = Array.isArray(text) ? [...text] : [text];
    texts.forEach(expectText);
    const vectors = await this.#runner.call((model) => model.embed(texts), signal);
    return Array.isArray(text) ? vectors : vectors[0];
  }
}
