import { expectText, ShadelateError } from "./error.js";
import { Loaded } from "./loaded.js";
import { Runner } from "./runner.js";
import { either, notify, toJson } from "./runtime.js";

/** @import { CallOptions, Generated, LoadOptions, Search } from "./types.js" */

/** A conversation. After an error or an abort, it is as it was before that message. */
export class Chat extends Loaded {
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
   * Loads the model that the options name, else SmolLM2-135M-Instruct.
   * @param {LoadOptions & Search & { system?: string }} [options]
   */
  static async load(options = {}) {
    return new Chat(await Runner.load("Chat", options));
  }

  /**
   * The answer to the user's next message. `onText` gets it piece by piece.
   * @param {string} message
   * @param {CallOptions & { onText?: (text: string) => void }} [options]
   * @returns {Promise<Generated>}
   */
  async send(message, { signal, onText, ...search } = {}) {
    expectText(message);
    const tell = (/** @type {string} */ text) => notify(onText, text);
    return this.#runner.call((model) => model.send(toJson(search), message, tell), signal);
  }

  /**
   * The answer piece by piece, for `for await`. Leaving the loop early aborts it. The model does not wait for
   * the loop, and an answer that it has already finished stays in the conversation.
   * @param {string} message
   * @param {CallOptions} [options]
   * @returns {AsyncGenerator<string, void>}
   */
  async *stream(message, { signal, ...search } = {}) {
    if ("onText" in search) throw new ShadelateError("Options", "`onText` is an option of `send`");
    const leaving = new AbortController();
    const pieces = new ReadableStream({
      start: (controller) => {
        const onText = (/** @type {string} */ text) => controller.enqueue(text);
        this.send(message, { ...search, signal: either(leaving.signal, signal), onText }).then(
          () => controller.close(),
          (error) => controller.error(error),
        );
      },
    }).getReader();
    try {
      for (let piece = await pieces.read(); !piece.done; piece = await pieces.read()) {
        signal?.throwIfAborted();
        yield piece.value;
      }
    } finally {
      leaving.abort();
    }
  }

  /** Forgets all but the system message. */
  async reset() {
    await this.#runner.call((model) => model.reset());
  }
}
