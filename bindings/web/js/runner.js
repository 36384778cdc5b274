// A loaded model, whose calls take turns.

import { cacheFiles, LoadOptions, Model, restoreCacheFiles } from "./core/core.js";
import { openDevice } from "./device.js";
import { ShadelateError } from "./error.js";
import { abortable, checkedSignal, drive, either, inCore, notify, start, toJson } from "./runtime.js";
import { Store } from "./store.js";

/** @import { OpenDevice, Task } from "./core/core.js" */
/** @import * as types from "./types.js" */
/** @typedef {"Translator" | "Chat" | "Embedder"} TaskName */

const SELF_TEST = "self-test";

export class Runner {
  #task;
  #options;
  #source;
  /** @type {{ model: Model, device: OpenDevice } | undefined} */
  #loaded;
  /** @type {Promise<unknown>} */
  #lastCall = Promise.resolve();
  #disposal = new AbortController();
  model = "";
  device = "";

  /**
   * @param {TaskName} task
   * @param {LoadOptions} options
   * @param {types.LoadOptions} source
   */
  constructor(task, options, source) {
    this.#task = task;
    this.#options = options;
    this.#source = source;
  }

  /**
   * @param {TaskName} task
   * @param {types.TranslatorOptions} options
   */
  static async load(task, options) {
    if (typeof options !== "object") throw new ShadelateError("Options", "the options must be an object");
    const { device, hub, token, signal, onProgress, glossary, ...rest } = options ?? {};
    await abortable(start(), checkedSignal(signal));
    const file = glossary instanceof Blob ? new Uint8Array(await glossary.arrayBuffer()) : undefined;
    const checked = inCore(() => new LoadOptions(task, toJson({ ...rest, glossary: file ? null : glossary }), file));
    const runner = new Runner(task, checked, { device, hub, token });
    await runner.#load({ signal, onProgress });
    return runner;
  }

  /**
   * @param {types.LoadOptions} more
   * @returns {Promise<Model>}
   */
  async #load(more) {
    const source = { ...this.#source, ...more };
    const choice = source.device ?? "auto";
    const [store, device] = await Promise.all([Store.create(source), openDevice(choice)]);
    try {
      restoreCacheFiles((await store.note(SELF_TEST)) ?? "{}");
      if (device.needsTesting()) notify(source.onProgress, { stage: "test", model: "", file: "", done: 0, total: 0 });
      const model = await drive(Model.load(this.#task, this.#options, device, store), source.signal);
      this.#loaded = { model, device };
      [this.model, this.device] = [(await store.finish()).join(" + "), device.name()];
      return model;
    } catch (error) {
      const isGpu = device.name() !== "CPU";
      device.destroy();
      const kind = error instanceof ShadelateError && error.kind;
      if (choice !== "auto" || !isGpu || (kind !== "NoDevice" && kind !== "DeviceLost")) throw error;
      console.warn(`shadelate: ${/** @type {Error} */ (error).message}; using the CPU`);
      return this.#load({ ...more, device: "cpu" });
    } finally {
      await store.keepNote(SELF_TEST, cacheFiles());
    }
  }

  #unload() {
    this.#loaded?.model.free();
    this.#loaded?.device.destroy();
    this.#loaded = undefined;
  }

  /**
   * Runs a task once the earlier ones have ended. If the device is lost, it loads the model again and starts over.
   * @param {(model: Model) => Task} begin
   * @param {AbortSignal} [own]
   */
  call(begin, own) {
    const signal = either(this.#disposal.signal, own);
    const attempt = async () => {
      const model = this.#loaded?.model ?? (await this.#load({ signal }));
      signal.throwIfAborted();
      // A step that is dropped half-way could leave the device's results out of turn.
      const cancel = () => model.cancel();
      signal.addEventListener("abort", cancel);
      try {
        return await drive(inCore(() => begin(model)));
      } catch (error) {
        throw signal.aborted ? signal.reason : error;
      } finally {
        signal.removeEventListener("abort", cancel);
      }
    };
    const recover = (/** @type {ShadelateError} */ error) => {
      if (error?.kind !== "DeviceLost") throw error;
      if (this.#task === "Chat") {
        this.#disposal.abort(new ShadelateError("DeviceLost", `${error.message}. Load a new chat`));
        this.#unload();
        throw this.#disposal.signal.reason;
      }
      console.warn(`shadelate: ${error.message}; loading the model again`);
      this.#unload();
      return attempt();
    };
    const result = abortable(this.#lastCall, signal).then(() => attempt().catch(recover));
    this.#lastCall = Promise.allSettled([this.#lastCall, result]).then(() => {});
    return result;
  }

  /** @returns {Promise<types.Stats>} */
  async stats() {
    const stats = await this.call((model) => model.stats());
    return {
      seconds: stats.seconds,
      inputTokens: stats.input_tokens,
      outputTokens: stats.output_tokens,
      tokensPerSecond: stats.tokens_per_second,
      deviceMb: stats.device_mb,
      wasmMb: Math.ceil((await start()).memory.buffer.byteLength / 2 ** 20),
    };
  }

  async dispose() {
    this.#disposal.abort(new ShadelateError("Cancelled", "the model has been disposed of"));
    await this.#lastCall;
    this.#unload();
  }
}
