// The three pages, by keyboard, with toy models.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, afterEach, beforeEach, test } from "node:test";
import { command, FIXTURES, launch, ROOT, Server } from "./harness.js";

const [server, browser] = await Promise.all([
  Server.start(),
  launch({ permissions: ["clipboard-read", "clipboard-write"] }),
]);
after(() => Promise.all([browser.close(), server.close()]));

const native = (text, ...more) => command(["translate", "--model", join(FIXTURES, "marian-relu"), ...more], text);

let page;
let errors;
beforeEach(async () => {
  [page, errors] = [await browser.newPage(), []];
  page.setDefaultTimeout(180_000);
  page.on("pageerror", (error) => errors.push(error.message));
  await page.setViewportSize({ width: 360, height: 700 });
});
afterEach(async () => {
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), "it is wider than a phone");
  assert.deepEqual(errors, []);
  await page.close();
});

const status = (pattern) => page.locator("#status", { hasText: pattern }).waitFor();
const clipboard = () => page.evaluate(() => navigator.clipboard.readText());

async function open(name) {
  await page.goto(`${server.origin}/site/${name}`);
  await page.waitForFunction(() => document.querySelector("option") && document.getElementById("stop").hidden);
}

async function openTranslate(model = "/fixtures/marian-relu") {
  await open("");
  await page.press("summary", "Enter");
  await page.fill("#model", model);
  await page.press("#model", "Tab");
}

test("text is translated as it is typed, stays text, and has its words linked", async () => {
  await openTranslate();
  await page.fill("#source", "a dog");
  await page.press("#translate", "Enter");
  await status(/^Translated/);
  const text = "the red dog <img src=x> a cat.";
  await page.fill("#source", text);
  await page.locator("#target:not(.stale)").waitFor();
  assert.equal(`${await page.textContent("#target")}\n`, native(`${text}\n`));
  assert.equal(await page.locator("img").count(), 0);

  await page.press("#source", "Tab");
  await page.keyboard.press("ArrowRight");
  const [word] = await page.locator("#mirror .linked").allTextContents();
  assert.ok(text.includes(word) && (await page.getAttribute("#target span:focus", "title")) === word);
  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  assert.equal(await clipboard(), await page.textContent("#target"));

  await page.selectOption("#precision", "int8");
  await page.locator("#target:not(.stale)").waitFor();
  await page.selectOption("#to", "en");
  await status("two different languages");
});

test("files are translated, and one that cannot be is named", async () => {
  await openTranslate();
  const html = "<p>the <b>red dog</b> barked.</p>\n";
  const file = (name, text) => ({ name, mimeType: "text/plain", buffer: Buffer.from(text) });
  await page.setInputFiles("#files", [file("<b>a.yaml", "a: b"), file("page.html", html)]);
  const [download] = await Promise.all([page.waitForEvent("download"), page.press("#results a", "Enter")]);
  assert.equal(download.suggestedFilename(), "page.fr.html");
  assert.equal(readFileSync(await download.path(), "utf8"), native(html, "--format", "html"));
  assert.match(await page.textContent("#results .failed"), /^<b>a\.yaml: .*YAML/);

  await page.selectOption("#encoding", "windows-1252");
  await page.setInputFiles("#files", { ...file("old.txt", ""), buffer: Buffer.from("a caf\xe9 dog\n", "latin1") });
  const [old] = await Promise.all([page.waitForEvent("download"), page.press("text=old.fr.txt", "Enter")]);
  assert.equal(readFileSync(await old.path(), "utf8"), native("a café dog\n"));
});

test("a model that cannot be had gives a message, and a download can be stopped", async () => {
  await openTranslate("/fixtures/nothing");
  await page.fill("#source", "a dog");
  await page.press("#source", "Control+Enter");
  await status(/has no config\.json/);
  server.interfere = () => true;
  await page.press("#translate", "Enter");
  await page.press("#stop", "Enter");
  await status("Stopped");
  server.interfere = () => false;
});

test("the lab finds an exercise's race, and times an edited kernel beside the built-in one", async () => {
  await open("lab.html#exercise_1");
  await page.press("#run", "Enter");
  await status("fails in the sanitizer");
  assert.match(await page.textContent("#sanitized"), /race/i);
  await page.locator("#sanitized .place").first().press("Enter");
  assert.ok((await page.locator(".cm-focused .cm-lintRange-error").count()) > 0);

  const exercise = readFileSync(join(ROOT, "shaders/course/exercise_1.wgsl"), "utf8");
  await page.fill(
    ".cm-content",
    exercise.replace("return parts[0];", "let all = parts[0]; workgroupBarrier(); return all;"),
  );
  await page.press("#run", "Enter");
  await status("It passes. ");
  assert.match(await page.textContent("#timed"), /softmax, built in.*exercise_1, yours/);

  await page.selectOption("#kernel", "residual");
  await page.locator("#file option", { hasText: "stages/residual" }).waitFor({ state: "attached" });
  await page.press(".cm-content", "Control+End");
  await page.keyboard.type("oops");
  await page.keyboard.press("Control+Enter");
  await status("fails in the sanitizer");
  assert.match(await page.textContent("#sanitized"), /does not compile/);
  await page.keyboard.press("Home");
  await page.keyboard.type("// ");
  await page.keyboard.press("Control+Enter");
  await status("It passes");
  assert.match(await page.textContent("#checked"), /^Right in \d+ cases/);
  assert.match(await page.textContent("#timed"), /residual, built in.*1\.00x.*residual, yours.*x$/);
  assert.match(await page.textContent("#counted"), /sectors/);
  await page.reload();
  await page.locator("#file option", { hasText: "(edited)" }).waitFor({ state: "attached" });
});

test("the check gives a report to copy", async () => {
  await open("check.html");
  await page.selectOption("#device", "cpu");
  await page.selectOption("#seconds", "0");
  await page.press("#run", "Enter");
  await status("Everything passed");
  await page.press("#copy", "Enter");
  assert.match(await clipboard(), /^# shadelate .* on CPU[\s\S]*Wasm[\s\S]* 0 failed/);
});
