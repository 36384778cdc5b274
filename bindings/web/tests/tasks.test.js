// Translation, chat and embedding give what the command does, on both devices.

import assert from "node:assert/strict";
import { join } from "node:path";
import { after, describe, test } from "node:test";
import { command, FIXTURES, launch, openPackage, Server } from "./harness.js";

const [server, browser] = await Promise.all([Server.start(), launch()]);
after(() => Promise.all([browser.close(), server.close()]));

const LINES = ["the dog barked at the cat.", "a red bird. the 🙂 cat.", "", "a dog"];
const native = (model, text, ...more) => command(["translate", "--model", join(FIXTURES, model), ...more], text);

/** Runs a function on a page with a toy translator, and with no uncaught error. */
async function withTranslator(options, work, argument, prepare) {
  const page = await openPackage(browser, server, prepare);
  await page.evaluate(async (options) => {
    globalThis.translator = await shadelate.Translator.load({ model: "/fixtures/marian-relu", ...options });
  }, options);
  const result = await page.evaluate(work, argument);
  assert.deepEqual([...page.errors, ...page.warnings.filter((text) => /wrong results|WGSL/.test(text))], []);
  await page.close();
  return result;
}

for (const device of ["cpu", "gpu"]) {
  describe(device, () => {
    for (const [model, precision] of [
      ["marian-swish-separate-f16", "f16"],
      // On the GPU each precision has its own shaders to compile, and the kernels' checks cover them.
      ...(device === "cpu" ? ["f32", "int8"].map((precision) => ["marian-relu", precision]) : []),
    ]) {
      test(`${model} in ${precision} translates as the command does`, async () => {
        const work = async (lines) => [await translator.translate(lines), await translator.translate(lines.join("\n"))];
        const [list, text] = await withTranslator({ device, precision, model: `/fixtures/${model}` }, work, LINES);
        const expected = native(model, `${LINES.join("\n")}\n`, "--precision", precision);
        assert.deepEqual([`${list.join("\n")}\n`, `${text}\n`], [expected, expected]);
      });
    }

    test("calls that overlap keep their own results and searches", async () => {
      const work = (lines) =>
        Promise.all(lines.map((line, index) => translator.translate(line, { beams: 1 + (index >> 1), maxTokens: 4 })));
      const expected = LINES.map((line, index) =>
        native("marian-relu", `${line}\n`, "--beam", `${1 + (index >> 1)}`, "--max-tokens", "4"),
      );
      assert.deepEqual(
        (await withTranslator({ device }, work, LINES)).map((text) => `${text}\n`),
        expected,
      );
    });

    test("an abort ends one call, and spoils no other", async () => {
      const [outcomes, later] = await withTranslator({ device }, async () => {
        const long = Array.from({ length: 20_000 }, (_, index) => `the dog ${index} barked.`).join("\n");
        const [running, waiting] = [new AbortController(), new AbortController()];
        const calls = [
          translator.translate("a dog"),
          failure(
            translator.translateDocument(long, {
              signal: running.signal,
              onProgress: () => setTimeout(() => running.abort()),
            }),
          ),
          failure(translator.translate("a cat", { signal: waiting.signal })),
          failure(translator.translate("a cat", { signal: AbortSignal.abort(new RangeError("early")) })),
          translator.translate("a dog"),
        ];
        waiting.abort();
        return [await Promise.all(calls), await translator.translate("a dog")];
      });
      assert.equal(`${later}\n`, native("marian-relu", "a dog\n"));
      assert.deepEqual(
        outcomes.map((it) => it.replace(/^AbortError.*/, "aborted")),
        [later, "aborted", "aborted", "RangeError: early", later],
      );
    });

    test("a chat streams, and an aborted turn is forgotten", async () => {
      const page = await openPackage(browser, server);
      const [pieces, second, again] = await page.evaluate(async (device) => {
        const chat = await shadelate.Chat.load({
          model: "/fixtures/llama",
          device,
          minTokens: 6,
          maxTokens: 6,
          temperature: 0,
        });
        const pieces = [];
        for await (const piece of chat.stream("a dog")) pieces.push(piece);
        const stop = new AbortController();
        await failure(chat.send("a bird", { signal: stop.signal, onText: () => stop.abort() }));
        const second = await chat.send("a cat");
        await chat.reset();
        // A slow reader is stopped too, though the model has finished.
        const late = new AbortController();
        const slow = chat.stream("a bird", { signal: late.signal });
        await slow.next();
        await chat.reset();
        late.abort();
        if (!(await failure(slow.next())).startsWith("AbortError")) throw new Error("the stream went on");
        await chat.send("a dog");
        return [pieces, second, await chat.send("a cat")];
      }, device);
      const args = [
        "chat",
        "a dog",
        "--model",
        join(FIXTURES, "llama"),
        "--min-tokens=6",
        "--max-tokens=6",
        "--temperature=0",
      ];
      assert.equal(`${pieces.join("")}\n`, command(args));
      assert.ok(pieces.length > 1);
      assert.deepEqual(second.outputIds, again.outputIds);
      assert.ok(Math.abs(second.score - again.score) < 1e-4);
    });

    test("embeddings are the command's", async () => {
      const page = await openPackage(browser, server);
      const texts = LINES.filter(Boolean);
      const vectors = await page.evaluate(
        async ([device, texts]) => {
          const embedder = await shadelate.Embedder.load({ model: "/fixtures/bert", device });
          return [...(await embedder.embed(texts)), await embedder.embed(texts[0])].map((vector) => [...vector]);
        },
        [device, texts],
      );
      const lines = command(["embed", "--model", join(FIXTURES, "bert")], [...texts, texts[0]].join("\n"))
        .trim()
        .split("\n");
      const expected = lines.flatMap((line) => line.split(" ").map(Number));
      assert.equal(vectors.flat().length, expected.length);
      assert.ok(vectors.flat().every((value, index) => Math.abs(value - expected[index]) < 1e-5));
    });
  });
}

test("documents, glossaries and alignment work as in the command", async () => {
  const html = "<p>the <b>red dog</b> barked at <code>x</code>.</p>\n";
  const [file, bytes, text, shares] = await withTranslator(
    { alignment: true, glossary: { bird: "Vogel" } },
    async (html) => {
      const utf16 = new Uint16Array([0xfeff, ...[...html].map((letter) => letter.charCodeAt(0))]);
      const shares = [];
      return [
        await translator.translateDocument(new File([html], "PAGE.HTML"), {
          onProgress: (share) => shares.push(share),
        }),
        await translator.translateDocument(utf16, { format: "html" }),
        await translator.translateDocument("a red bird."),
        shares,
      ];
    },
    html,
  );
  assert.equal(file.text, native("marian-relu", html, "--format", "html"));
  assert.equal(bytes.text.replace("\ufeff", ""), file.text);
  assert.match(text.text, /Vogel/);
  assert.equal(text.sentences[0].source, "a red bird.");
  assert.ok(text.sentences[0].alignment.length > 0);
  assert.equal(shares.at(-1), 1);
});

test("bad input gets a clear error, and the translator goes on", async () => {
  const outcomes = await withTranslator({}, () => {
    const load = (options) => shadelate.Translator.load({ model: "/fixtures/marian-relu", ...options });
    const calls = [
      load({ onprogress() {} }),
      load({ system: "a dog" }),
      load({ hub: new URL("/hub", location), protect: [/d.g/i], seed: 5n }),
      load({
        glossary: new Blob([Uint8Array.from("dog,b\xeate", (it) => it.charCodeAt(0))]),
        encoding: "windows-1252",
      }),
      translator.translate("a dog", { signal: new AbortController() }),
      translator.translate("a dog", { beams: 2.5 }),
      load({ beam: 2 }),
      load({ beams: "2" }),
      load({ device: "webgpu" }),
      load({ model: "my models" }),
      load({ model: "/fixtures/nothing" }),
      load({ glossary: new Blob(["nothing"]) }),
      translator.translate(7),
      translator.translate("a dog", { beams: 99 }),
      translator.translate("a dog", { maxTokens: Number.NaN }),
      translator.translateDocument(new File(["a: b"], "a.yaml")),
      translator.translateDocument("{", { format: "json" }),
      translator.translateDocument(new Uint8Array([0x61, 0xe9, 0x20])),
      translator.translate("a dog"),
    ];
    return Promise.all(calls.map(failure));
  });
  const expected = [
    /^Options: .*`onprogress`/,
    /^Options: .*`system`/,
    /^no error$/,
    /^no error$/,
    /^Options: .*AbortSignal/,
    /^Options: .*whole number/,
    /^Options: .*`beam`/,
    /^Options: .*`beams`/,
    /^Options: .*auto, gpu and cpu/,
    /^Options: .*neither/,
    /^ModelNotFound: .*config\.json/,
    /^Options: the glossary/,
    /^Input: .*string/,
    /^Options: .*beams/,
    /^Options: .*`maxTokens`/,
    /^Input: .*YAML/,
    /^Input: /,
    /^Input: .*UTF-8/i,
    /^no error$/,
  ];
  for (const [index, pattern] of expected.entries()) assert.match(outcomes[index], pattern);
});

test("a RegExp keeps the flags that change what it matches", async () => {
  const work = async () => (await import("/pkg/runtime.js")).toJson([/d.g/, /d.g/gimsu]);
  assert.equal(await withTranslator({}, work), '["(?:d.g)","(?ims:d.g)"]');
});

test("a disposed model ends its calls", async () => {
  const outcomes = await withTranslator({}, async () => {
    const running = failure(translator.translate(Array.from({ length: 50_000 }, (_, index) => `dog ${index}`)));
    await new Promise((resolve) => setTimeout(resolve, 50));
    await translator.dispose();
    return [await running, await failure(translator.translate("a dog"))];
  });
  for (const outcome of outcomes) assert.match(outcome, /^Cancelled: .*disposed/);
});

function keepDevices() {
  const { requestDevice } = GPUAdapter.prototype;
  globalThis.devices = [];
  GPUAdapter.prototype.requestDevice = async function (descriptor) {
    devices.unshift(await requestDevice.call(this, descriptor));
    return devices[0];
  };
}

test("it asks for subgroups within the default limits, and recovers from a lost device", async () => {
  const work = async () => {
    const asked = [devices[0].features.has("subgroups"), devices[0].limits.maxStorageBufferBindingSize];
    const before = await translator.translate(["a dog", "a cat"]);
    devices[0].destroy();
    const between = await translator.translate(["a dog", "a cat"]);
    const running = translator.translate(["a dog", "a cat"]);
    setTimeout(() => devices[0].destroy());
    const during = await running;
    const chat = await shadelate.Chat.load({ model: "/fixtures/llama", device: "gpu" });
    devices[0].destroy();
    return { asked, before, between, during, count: devices.length, chat: await failure(chat.send("a dog")) };
  };
  const { asked, before, between, during, count, chat } = await withTranslator(
    { device: "gpu" },
    work,
    null,
    keepDevices,
  );
  assert.deepEqual([asked, between, during, count], [[true, 128 << 20], before, before, 4]);
  assert.match(chat, /^DeviceLost: .*new chat/);
});

test("without WebGPU it runs on the CPU", async () => {
  const work = async () => [
    translator.device,
    await failure(shadelate.Translator.load({ model: "/fixtures/marian-relu", device: "gpu" })),
  ];
  const outcomes = await withTranslator({}, work, null, () => delete Navigator.prototype.gpu);
  assert.deepEqual(outcomes, ["CPU", "NoDevice: this browser offers no WebGPU adapter"]);
});

test("a hardware GPU is tested on its first use only, and gets the kernels for hardware", async () => {
  const poseAsHardware = () => {
    Object.defineProperty(GPUAdapterInfo.prototype, "isFallbackAdapter", { value: false });
    Object.defineProperty(GPUAdapterInfo.prototype, "architecture", { value: "posing" });
    const { createShaderModule } = GPUDevice.prototype;
    globalThis.compiled = [];
    GPUDevice.prototype.createShaderModule = function (descriptor) {
      compiled.push(descriptor.label);
      return createShaderModule.call(this, descriptor);
    };
  };
  const work = async () => [
    translator.device,
    compiled.splice(0).length,
    await translator.translate("a dog"),
    compiled,
  ];
  const [device, tested, text, used] = await withTranslator({}, work, null, poseAsHardware);
  assert.match(device, /WebGPU/);
  assert.ok(tested > 20 && used.includes("fused/matvec.wgsl"), `${tested} ${used}`);
  assert.equal(`${text}\n`, native("marian-relu", "a dog\n"));
  assert.deepEqual((await withTranslator({}, work, null, poseAsHardware)).slice(0, 3), [device, 0, text]);
});
