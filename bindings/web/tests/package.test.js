// The package as a user gets it: its size, and `npm pack` in a fresh Vite project with TypeScript and a worker.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { stripVTControlCharacters } from "node:util";
import { brotliCompressSync, constants } from "node:zlib";
import { command, FIXTURES, launch, ROOT, Server } from "./harness.js";

const PACKAGE = join(ROOT, "bindings/web/pkg");

test("the WebAssembly is at most 4 MB after Brotli", (t) => {
  // The best quality takes a minute, and gives less.
  const params = { [constants.BROTLI_PARAM_QUALITY]: 9 };
  const { length } = brotliCompressSync(readFileSync(join(PACKAGE, "core/core_bg.wasm")), { params });
  t.diagnostic(`${length} bytes`);
  assert.ok(length <= 4e6);
});

const project = (model) => ({
  "package.json": '{ "private": true, "type": "module" }',
  "index.html": '<!doctype html><script type="module" src="main.ts"></script>',
  "translate.ts": `
    import { type Generated, ShadelateError, Translator } from "shadelate";
    import { kernels } from "shadelate/lab";
    export async function translate(): Promise<string> {
      const translator = await Translator.load({ model: "${model}", onProgress: ({ done }) => done.toFixed() });
      const [one, many]: [string, string[]] = [await translator.translate("a dog"), await translator.translate(["a cat"])];
      const document: Generated = await translator.translateDocument("a bird", { beams: 2 });
      // @ts-expect-error There is no such device.
      const error = await Translator.load({ device: "tpu" }).catch((error) => error instanceof ShadelateError && error.kind);
      return [one, ...many, document.doubts.length, error, (await kernels()).includes("embed")].join("|");
    }`,
  "worker.ts": 'import { translate } from "./translate"; translate().then((text) => postMessage(text));',
  "main.ts": `
    import { translate } from "./translate";
    const worker = new Worker(new URL("./worker.ts", import.meta.url), { type: "module" });
    worker.onmessage = async ({ data }) => document.body.append(new Option(data), new Option(await translate()));`,
});

test("npm pack works in a fresh Vite project, built and in development", async (t) => {
  const [server, browser, folder] = [
    await Server.start(),
    await launch(),
    mkdtempSync(join(tmpdir(), "shadelate-vite-")),
  ];
  t.after(async () => {
    await Promise.all([browser.close(), server.close()]);
    rmSync(folder, { recursive: true, maxRetries: 5 });
  });
  server.headers = { "Access-Control-Allow-Origin": "*" };
  const run = (program, ...args) => execFileSync(program, args, { cwd: folder, encoding: "utf8" }).trim();
  for (const [name, text] of Object.entries(project(`${server.origin}/fixtures/marian-relu`))) {
    writeFileSync(join(folder, name), text);
  }
  run("npm", "install", "--silent", "vite@6", "typescript@5.9", run("npm", "pack", "--silent", PACKAGE));
  run("npx", "tsc", ..."--strict --noEmit --target es2022 --module preserve main.ts worker.ts".split(" "));
  run("npx", "vite", "build");

  const lines = command(["translate", "--model", join(FIXTURES, "marian-relu")], "a dog\na cat\n")
    .trimEnd()
    .split("\n");
  const expected = new RegExp(`^${lines.join("\\|")}\\|\\d\\|Options\\|true$`);
  for (const mode of ["preview", "dev"]) {
    const vite = spawn("node", ["node_modules/vite/bin/vite.js", mode, "--host", "127.0.0.1"], { cwd: folder });
    t.after(() => vite.kill());
    let printed = "";
    const address = await new Promise((resolve, reject) => {
      vite.on("exit", reject).stdout.on("data", (text) => {
        printed += stripVTControlCharacters(`${text}`);
        if (/http:\S+\//.test(printed)) resolve(printed.match(/http:\S+\//)[0]);
      });
    });
    const page = await browser.newPage();
    page.on("pageerror", (error) => t.diagnostic(error.message));
    await page.goto(address);
    await page.waitForSelector("option", { state: "attached" });
    const texts = await page.locator("option").allTextContents();
    assert.equal(texts.length, 2);
    for (const text of texts) assert.match(text, expected);
    vite.kill();
  }
});
