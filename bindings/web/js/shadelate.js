export { Chat } from "./chat.js";
export { Embedder } from "./embedder.js";
export { ShadelateError } from "./error.js";
export { cachedModels, clearCache } from "./store.js";
export { fileEndings, languages, Translator } from "./translator.js";

/** @typedef {import("./types.js").CallOptions} CallOptions */
/** @typedef {import("./types.js").Doubt} Doubt */
/** @typedef {import("./types.js").Generated} Generated */
/** @typedef {import("./types.js").LoadOptions} LoadOptions */
/** @typedef {import("./types.js").Progress} Progress */
/** @typedef {import("./types.js").Search} Search */
/** @typedef {import("./types.js").Sentence} Sentence */
/** @typedef {import("./types.js").TranslatorOptions} TranslatorOptions */
