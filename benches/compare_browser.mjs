#!/usr/bin/env node
// Runs the npm package and transformers.js in turns, in one Chromium, and prints the table for docs/performance.md.
// Both search greedily on t5-small, with one thread on the CPU. It needs bindings/web/build.sh and peers/setup_browser.sh.
// usage: compare_browser.mjs LINES.txt [cpu|gpu]

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { launch, openPackage, published, Server } from "../bindings/web/tests/harness.js";

/**
 * @typedef {{ device: string, batch: number, lines: number, tokens: number, rounds: number, precisions: string[] }} Match
 * @typedef {{ texts: string[], speed: number }} Outcome
 */

/** The peer makes a token in seconds on a software adapter, so there the outputs are cut short. */
const MATCHES = [
  { device: "cpu", batch: 1, lines: 12, tokens: 256, rounds: 3, precisions: ["f32", "f16", "int8"] },
  { device: "cpu", batch: 32, lines: 32, tokens: 256, rounds: 1, precisions: ["f32", "int8"] },
  { device: "gpu", batch: 1, lines: 2, tokens: 16, rounds: 1, precisions: ["f32", "int8"] },
];

/**
 * Runs on the page. Each engine first has a try at the same texts, which compiles its shaders and its WebAssembly.
 * @param {[Match, string[], string]} task
 * @returns {Promise<Outcome>}
 */
async function ours([{ device, batch, tokens }, lines, precision]) {
  const { Translator } = /** @type {any} */ (globalThis).shadelate;
  const options = { model: "/t5-small", from: "en", to: "fr", raw: true, beams: 1, device, precision, batch };
  const translator = await Translator.load(options);
  const translate = async (/** @type {number} */ maxTokens) => {
    const texts = [];
    for (let first = 0; first < lines.length; first += batch) {
      texts.push(...(await translator.translate(lines.slice(first, first + batch), { maxTokens })));
    }
    return texts;
  };
  await translate(2);
  const [before, start] = [await translator.stats(), performance.now()];
  const [texts, seconds] = [await translate(tokens), (performance.now() - start) / 1000];
  return { texts, speed: ((await translator.stats()).outputTokens - before.outputTokens) / seconds };
}

/**
 * @param {[Match, string[], string]} task
 * @returns {Promise<Outcome>}
 */
async function peer([{ device, batch, tokens }, lines]) {
  const modules = "/peer/node_modules";
  const { env, AutoModelForSeq2SeqLM, AutoTokenizer } = await import(
    `${modules}/@huggingface/transformers/dist/transformers.js`
  );
  Object.assign(env, { allowRemoteModels: false, allowLocalModels: true, localModelPath: "/peer/models/" });
  Object.assign(env, { useBrowserCache: false, useWasmCache: false });
  const runtime = `${modules}/onnxruntime-web/dist/ort-wasm-simd-threaded.asyncify`;
  Object.assign(env.backends.onnx.wasm, {
    wasmPaths: { mjs: `${runtime}.mjs`, wasm: `${runtime}.wasm` },
    numThreads: 1,
  });
  const tokenizer = await AutoTokenizer.from_pretrained("t5-small");
  const settings = { device: device === "gpu" ? "webgpu" : "wasm", dtype: "fp32" };
  const model = await AutoModelForSeq2SeqLM.from_pretrained("t5-small", settings);
  const translate = async (/** @type {number} */ max_new_tokens) => {
    /** @type {bigint[][]} */
    const outputs = [];
    for (let first = 0; first < lines.length; first += batch) {
      const prompts = lines.slice(first, first + batch).map((line) => `translate English to French: ${line}`);
      const ids = await model.generate({ ...tokenizer(prompts, { padding: true }), max_new_tokens, num_beams: 1 });
      outputs.push(...ids.tolist());
    }
    return outputs.map((ids) => ids.slice(1, ids.indexOf(1n) + 1 || undefined));
  };
  await translate(2);
  const start = performance.now();
  const [outputs, seconds] = [await translate(tokens), (performance.now() - start) / 1000];
  const texts = outputs.map((ids) =>
    tokenizer.decode(ids, { skip_special_tokens: true, clean_up_tokenization_spaces: false }),
  );
  return { texts, speed: outputs.flat().length / seconds };
}

const [file, only] = process.argv.slice(2);
if (!file || !process.env.PEERS)
  throw new Error("usage: source PEERS/env, then compare_browser.mjs LINES.txt [cpu|gpu]");
const all = readFileSync(file, "utf8").trim().split(/\r?\n/);
const [server, browser] = await Promise.all([Server.start(), launch()]);
Object.assign(server.folders, {
  "/peer/": join(process.env.PEERS, "browser"),
  "/t5-small/": published("google-t5/t5-small"),
});

console.log("| Device | Precision | Batch | Lines | Tokens a second | transformers.js in f32 | Same lines |");
console.log(`${"|---".repeat(7)}|`);
for (const match of MATCHES.filter(({ device }) => device === (only ?? device))) {
  /** @type {Record<string, Outcome[]>} */
  const outcomes = {};
  for (let round = 0; round < match.rounds; round++) {
    for (const entrant of ["peer", ...match.precisions]) {
      const page = await openPackage(browser, server);
      outcomes[entrant] ??= [];
      outcomes[entrant].push(
        await page.evaluate(entrant === "peer" ? peer : ours, [match, all.slice(0, match.lines), entrant]),
      );
      await page.close();
    }
  }
  const median = (/** @type {string} */ entrant) =>
    outcomes[entrant].sort((a, b) => a.speed - b.speed)[match.rounds >> 1];
  for (const precision of match.precisions) {
    const [own, other] = [median(precision), median("peer")];
    const ratio = `${other.speed.toFixed(2)} (**${(own.speed / other.speed).toFixed(2)}x**)`;
    const same = own.texts.filter((text, index) => text === other.texts[index]).length;
    console.log(
      `| ${[match.device, precision, match.batch, match.lines, own.speed.toFixed(1), ratio, same].join(" | ")} |`,
    );
  }
}
await browser.close();
server.close();
