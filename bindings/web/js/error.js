/**
 * @typedef {"ModelNotFound" | "Download" | "Checkpoint" | "Unsupported" | "Options" | "Input" | "NoDevice"
 *   | "OutOfMemory" | "DeviceLost" | "Shader" | "Device" | "NotFinite" | "Cancelled" | "Internal"} ErrorKind
 */

/** Why a call failed. Its message is fit to show to a user. An aborted call throws its signal's reason instead. */
export class ShadelateError extends Error {
  name = "ShadelateError";

  /**
   * @param {ErrorKind} kind
   * @param {string} message
   * @param {ErrorOptions} [options]
   */
  constructor(kind, message, options) {
    super(message, options);
    this.kind = kind;
  }
}

/**
 * What the WebAssembly module threw, as this package's error.
 * @param {any} error
 */
export function fromCore(error) {
  if (error instanceof ShadelateError) return error;
  if (error?.kind) return new ShadelateError(error.kind, error.message);
  const message = "shadelate ran out of memory, or has a fault; the console may say more. Reload the page";
  return new ShadelateError("Internal", message, { cause: error });
}

/**
 * @param {unknown} text
 * @returns {asserts text is string}
 */
export function expectText(text) {
  if (typeof text !== "string") throw new ShadelateError("Input", `a text must be a string, not ${typeof text}`);
}
