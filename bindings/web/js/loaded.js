import { Runner } from "./runner.js";

/** What every task has. */
export class Loaded {
  #runner;

  /**
   * Use `load`.
   * @param {any} runner
   */
  constructor(runner) {
    if (!(runner instanceof Runner)) throw new TypeError(`use \`await ${new.target.name}.load(options)\``);
    this.#runner = runner;
  }

  /** The model's hub id or URL. Through English, those of both models with ` + ` between them. */
  get model() {
    return this.#runner.model;
  }

  /** `CPU`, or the name of the adapter. */
  get device() {
    return this.#runner.device;
  }

  /** What it has done so far. */
  stats() {
    return this.#runner.stats();
  }

  /** Ends its calls, and frees its memory. */
  dispose() {
    return this.#runner.dispose();
  }
}
