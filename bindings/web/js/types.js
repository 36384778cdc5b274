/**
 * @typedef {object} Search How to search for the output. What is left out takes the checkpoint's default.
 * @property {number} [beams] The width of the beam search, up to 32. One is greedy search.
 * @property {number} [minTokens] The fewest new tokens.
 * @property {number} [maxTokens] The most new tokens, for each sentence or answer.
 * @property {number} [lengthPenalty] As in transformers.
 * @property {boolean | "never"} [earlyStopping] As in transformers.
 * @property {number} [temperature] Asks for sampling. Zero is greedy search.
 * @property {number} [topK] Asks for sampling among so many tokens.
 * @property {number} [topP] Asks for sampling among the fewest tokens that hold this share of the probability.
 * @property {number} [seed] Makes sampling repeatable.
 * @property {number} [repetitionPenalty] Above one, it discourages tokens that were used before.
 * @property {number} [noRepeatNgram] No run of so many tokens may come twice.
 * @property {number} [nBest] How many of the beam search's results to return.
 * @property {string} [prefix] Text that the output must start with.
 */

/** @typedef {Search & { signal?: AbortSignal }} CallOptions */

/**
 * @typedef {object} Progress
 * @property {"test" | "download" | "load"} stage A GPU's kernels are tested on its first use, of which there is one
 *   event, with no model. Files are downloaded, unless they are cached. Then the weights are loaded on the device.
 * @property {string} model
 * @property {string} file
 * @property {number} done In bytes.
 * @property {number} total In bytes. It is zero if the server does not say.
 */

/**
 * @typedef {object} LoadOptions
 * @property {string | URL} [model] A hub id, or a folder's URL. A relative URL starts with `/`, `./` or `../`.
 * @property {"auto" | "gpu" | "cpu"} [device] `auto` is a hardware GPU, else the CPU. `gpu` also takes a software one.
 * @property {"f32" | "f16" | "int8"} [precision] How far the weights are rounded. By default they are not.
 * @property {number} [batch] The most sentences in flight.
 * @property {number} [memory] The most bytes for the KV cache.
 * @property {string | URL} [hub] The address of a mirror of the Hugging Face Hub.
 * @property {string} [token] An access token. It is sent only to the hub.
 * @property {(progress: Progress) => void} [onProgress]
 * @property {AbortSignal} [signal] Stops the loading.
 */

/**
 * @typedef {object} TextHandling
 * @property {string} [from] The source language's code, such as `en`.
 * @property {string} [to] The target language's code.
 * @property {boolean} [raw] Makes each line one model input, with none of the text handling.
 * @property {Record<string, string> | Map<string, string> | Blob} [glossary] Forced terms, or a CSV or TSV file of them.
 * @property {string} [encoding] That of a glossary's file with no byte order mark. By default, UTF-8.
 * @property {(string | RegExp)[]} [protect] Regular expressions, as Rust reads them, for more text to keep as it is.
 * @property {boolean} [alignment] Gives each result its sentences, with their words linked.
 */

/** @typedef {LoadOptions & TextHandling & Search} TranslatorOptions */

/** @typedef {{ start: number, end: number }} Place In Unicode characters, as `[...text]` counts them. */

/**
 * @typedef {object} Sentence
 * @property {string} source
 * @property {string} text Its translation.
 * @property {number | null} score
 * @property {{ source: Place, target: Place }[]} alignment A link for each word of the translation.
 */

/** @typedef {{ line: number, message: string }} Doubt A reason to look at a translation. Lines count from one. */

/**
 * @typedef {object} Generated What a model wrote.
 * @property {string} text
 * @property {number[]} outputIds The new tokens.
 * @property {number | null} score The `sequences_scores` of transformers. Of several sentences, their mean.
 * @property {boolean} hitLimit Whether it reached the most tokens allowed, and so may be incomplete.
 * @property {Generated[]} alternatives The next best results, if `nBest` asks for them.
 * @property {Sentence[]} sentences Empty, unless the translator was loaded with `alignment`.
 * @property {Doubt[]} doubts
 */

/**
 * @typedef {object} Stats What a model has done so far.
 * @property {number} seconds The time spent working.
 * @property {number} inputTokens
 * @property {number} outputTokens
 * @property {number} tokensPerSecond
 * @property {number} deviceMb The size of all tensors, in MiB.
 * @property {number} wasmMb The size of the WebAssembly memory, which all models of this thread share.
 */

export {};
