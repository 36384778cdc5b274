// The kernel suite, on WebGPU and on WebAssembly's vectors.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { launch, openPackage, Server } from "./harness.js";

const [server, browser] = await Promise.all([Server.start(), launch()]);
after(() => Promise.all([browser.close(), server.close()]));

for (const [device, least, mayBeSkipped] of [
  ["cpu", 25, /reference's own code/],
  ["gpu", 64, /cooperative matrices|workgroup memory/],
]) {
  test(`every kernel passes on the ${device}`, async (t) => {
    const page = await openPackage(browser, server);
    const [report, verdicts] = await page.evaluate(async (device) => {
      const verdicts = [];
      return [await lab.report({ device, seconds: 0, onProgress: ({ verdict }) => verdicts.push(verdict) }), verdicts];
    }, device);
    const passed = verdicts.filter(({ status }) => status === "passed");
    t.diagnostic(`${passed.length} of ${verdicts.length} passed`);
    assert.ok(report.hasPassed && passed.length >= least, report.text);
    for (const { status, reason } of verdicts) if (status !== "passed") assert.match(reason, mayBeSkipped);
  });
}
