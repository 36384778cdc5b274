// t5-small against transformers' output. It runs when SHADELATE_DATA names a folder with `golden/` and `data/`.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { launch, openPackage, published, Server } from "./harness.js";

const { SHADELATE_DATA: data } = process.env;
const lines = (file, count) => readFileSync(join(data, file), "utf8").split(/\r?\n/).slice(0, count);

test("t5-small gives the golden lines", { skip: !data && "SHADELATE_DATA is not set" }, async (t) => {
  const [server, browser] = await Promise.all([Server.start(), launch()]);
  t.after(() => Promise.all([browser.close(), server.close()]));
  server.publish("google-t5/t5-small", published("google-t5/t5-small"));

  for (const [device, counts] of [
    ["gpu", { greedy: 4, beam4: 2 }],
    ["cpu", { greedy: 40, beam4: 16 }],
  ]) {
    const page = await openPackage(browser, server);
    // The mock hub has no OPUS-MT. The second load is from the cache, with the hub down.
    await page.evaluate(async (device) => {
      const options = { from: "en", to: "fr", hub: "/hub", device, raw: true, maxTokens: 256 };
      globalThis.translator = await shadelate.Translator.load(options);
    }, device);
    server.interfere = ({ request }) => request.socket.destroy();
    for (const [search, count] of Object.entries(counts)) {
      const asked = [lines("data/ntrex/news.en", count), { beams: search === "greedy" ? 1 : 4 }];
      const found = await page.evaluate((asked) => translator.translate(...asked), asked);
      assert.deepEqual(found, lines(`golden/t5-small.${search}.fr`, count), `${search} on the ${device}`);
    }
    const { wasmMb } = await page.evaluate(() => translator.stats());
    t.diagnostic(`${wasmMb} MiB of WebAssembly memory on the ${device}`);
    assert.ok(device === "cpu" || wasmMb < 244, "it is over 256 MB");
    await page.close();
  }
});
