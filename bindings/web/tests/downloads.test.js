// The choice of a model, the cache, and faults of the network.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, afterEach, beforeEach, test } from "node:test";
import { command, etagOf, FIXTURES, launch, openPackage, Server } from "./harness.js";

const MARIAN = join(FIXTURES, "marian-relu");
const EXPECTED = command(["translate", "--model", MARIAN], "a dog\n").trimEnd();
const ID = "toy/marian";

const browser = await launch();
after(() => browser.close());

// Each test has an origin of its own, and so an empty cache.
let server;
let page;
beforeEach(async () => {
  server = await Server.start();
  server.publish(ID, MARIAN);
  page = await openPackage(browser, server);
});
afterEach(async () => {
  assert.deepEqual(page.errors, []);
  await page.close();
  server.close();
});

/** The translation of a text by a model that is loaded anew, or the error. */
function translate(options = { model: ID }) {
  return page.evaluate(async (options) => {
    globalThis.events = [];
    const loading = shadelate.Translator.load({ hub: "/hub", onProgress: (event) => events.push(event), ...options });
    globalThis.translator = await loading.catch(() => {});
    return translator ? translator.translate("a dog") : failure(loading);
  }, options);
}

const isWeights = ({ path }) => path.endsWith(".safetensors");
const cached = () => page.evaluate(() => shadelate.cachedModels());
const cutConnections = ({ request }) => request.socket.destroy();

/** Sends some more of a file each time, and then breaks off. */
function sendPart({ file, request, reply }, honoursRanges, bytes) {
  const offset = honoursRanges ? Number(request.headers.range?.match(/\d+/)[0] ?? 0) : 0;
  const rest = readFileSync(file).subarray(offset);
  reply.writeHead(offset ? 206 : 200, { "Content-Length": rest.length, ETag: etagOf(file) });
  if (bytes >= rest.length) reply.end(rest);
  else reply.write(rest.subarray(0, bytes), () => setTimeout(() => request.socket.destroy(), 100));
  return true;
}

test("the second load asks for nothing, until the cache is cleared", async () => {
  assert.equal(await translate(), EXPECTED);
  const events = (await page.evaluate(() => events)).filter(({ file }) => file === "model.safetensors");
  const last = (stage) => events.findLast((event) => event.stage === stage);
  const { length } = readFileSync(join(MARIAN, "model.safetensors"));
  for (const stage of ["download", "load"]) assert.deepEqual([last(stage).done, last(stage).total], [length, length]);
  assert.deepEqual(await cached(), [ID]);

  server.requests = [];
  assert.equal(await translate(), EXPECTED);
  assert.deepEqual(server.requests, []);
  await page.evaluate(() => shadelate.clearCache());
  assert.deepEqual(await cached(), []);
  assert.equal(await page.evaluate(() => translator.translate("a dog", { beams: 7, nBest: 1 }).then(Boolean)), true);
});

test("a folder is followed when it changes, and loads offline", async () => {
  const options = { model: "/fixtures/marian-relu/" };
  assert.equal(await translate(options), EXPECTED);
  assert.equal(await translate(options), EXPECTED);
  assert.deepEqual(await page.evaluate(() => events.filter(({ stage }) => stage === "download")), []);

  const other = join(FIXTURES, "marian-swish-separate-f16");
  server.folders = { "/fixtures/marian-relu/": other };
  const changed = await translate(options);
  assert.equal(`${changed}\n`, command(["translate", "--model", other], "a dog\n"));
  assert.notEqual(changed, EXPECTED);
  server.interfere = cutConnections;
  assert.equal(await translate(options), changed);
});

test("a pair gets its best model, and one that is cached stands in while the hub is down", async () => {
  server.publish("Helsinki-NLP/opus-mt-tc-big-en-fr", MARIAN);
  for (const interfere of [() => false, cutConnections]) {
    server.interfere = interfere;
    assert.equal(await translate({ from: "en", to: "fr" }), EXPECTED);
    assert.equal(await page.evaluate(() => translator.model), "Helsinki-NLP/opus-mt-tc-big-en-fr");
  }
  server.interfere = () => false;
  assert.match(await translate({ from: "en", to: "sv" }), /^ModelNotFound: no model for this language pair/);
  assert.match(await translate({ model: "toy/nothing" }), /^ModelNotFound: .*toy\/nothing/);
});

for (const honoursRanges of [true, false]) {
  test(`a download that breaks off goes on, ${honoursRanges ? "with" : "without"} ranges`, async () => {
    let tries = 0;
    server.interfere = (it) => isWeights(it) && sendPart(it, honoursRanges, 15_000 * (honoursRanges ? 1 : ++tries));
    assert.equal(await translate(), EXPECTED);
    assert.ok(server.requests.filter(isWeights).length > 2);
  });
}

test("a passing fault is tried again, and a lasting one is named and leaves nothing behind", async () => {
  let faults = 1;
  server.interfere = (it) => isWeights(it) && faults-- > 0 && it.reply.writeHead(503).end();
  assert.equal(await translate(), EXPECTED);
  await page.evaluate(() => shadelate.clearCache());

  server.interfere = (it) => isWeights(it) && sendPart(it, false, 1000);
  assert.match(await translate(), /^Download: cannot download model.safetensors of toy\/marian: .*breaking off/);
  assert.deepEqual(await cached(), []);
  server.interfere = () => false;
  assert.equal(await translate(), EXPECTED);
});

test("a full cache costs only the caching", async () => {
  const session = await browser.newCDPSession(page);
  await session.send("Storage.overrideQuotaForOrigin", { origin: server.origin, quotaSize: 30_000 });
  assert.equal(await translate(), EXPECTED);
  assert.match(page.warnings.join(), /no room for model.safetensors/);
  assert.deepEqual(await cached(), []);
});

test("an abort ends a download", async () => {
  const closed = new Promise((resolve) => {
    server.interfere = (it) => {
      if (!isWeights(it)) return false;
      it.reply.on("close", resolve).writeHead(200, { "Content-Length": 1e9 }).write(Buffer.alloc(5000));
      return true;
    };
  });
  const outcome = await page.evaluate((model) => {
    const stop = new AbortController();
    const onProgress = ({ file }) => file === "model.safetensors" && stop.abort();
    return failure(shadelate.Translator.load({ model, hub: "/hub", signal: stop.signal, onProgress }));
  }, ID);
  assert.match(outcome, /^AbortError/);
  await closed;
  assert.deepEqual(page.warnings, []);
  server.interfere = () => false;
  assert.equal(await translate(), EXPECTED);
});

test("a token goes only to the hub", async () => {
  for (const model of [ID, "/fixtures/marian-relu"]) await translate({ model, token: "secret" });
  for (const { path, headers } of server.requests) {
    assert.equal(headers.authorization, path.startsWith("/hub/") ? "Bearer secret" : undefined);
  }
});

test("a server's front page does not pass for a file that it lacks", async () => {
  server.interfere = ({ path, reply }) =>
    /added_tokens|special_tokens|tokenizer\.json/.test(path) && reply.setHeader("Content-Type", "text/html").end("<p>");
  assert.equal(await translate(), EXPECTED);
});
