// Headless Chromium, and a server on this machine for the package, the site and a mock of the hub.

import { execFileSync } from "node:child_process";
import { createReadStream, existsSync, mkdtempSync, readFileSync, rmSync, statSync } from "node:fs";
import { createServer } from "node:http";
import { homedir, tmpdir } from "node:os";
import { extname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { chromium } from "playwright-core";

export const ROOT = fileURLToPath(new URL("../../..", import.meta.url));
export const FIXTURES = join(ROOT, "tests/fixtures");

const TYPES = {
  ".html": "text/html",
  ".js": "text/javascript",
  ".mjs": "text/javascript",
  ".css": "text/css",
  ".wasm": "application/wasm",
};

/** What the command prints, on the CPU. */
export function command(args, input) {
  const program = process.env.SHADELATE ?? join(ROOT, "target/debug/shadelate");
  return execFileSync(program, [...args, "--device", "cpu"], { input, encoding: "utf8", stdio: "pipe" });
}

/** The folder of a published model, which the command downloads if need be. */
export function published(id, args = ["translate", "--from", "en", "--to", "fr"]) {
  command([...args, "--model", id], "Hello.");
  const cache = process.env.HF_HUB_CACHE ?? join(process.env.HF_HOME ?? join(homedir(), ".cache/huggingface"), "hub");
  const repository = join(cache, `models--${id.replace("/", "--")}`);
  return join(repository, "snapshots", readFileSync(join(repository, "refs/main"), "utf8").trim());
}

export class Server {
  /** By the start of a path. */
  folders = {
    "/pkg/": join(ROOT, "bindings/web/pkg"),
    "/site/": join(ROOT, "bindings/web/site/dist"),
    "/fixtures/": FIXTURES,
  };
  /** Those for models' files. */
  requests = [];
  /** It may answer a request for a model's file itself, and then returns true. */
  interfere = () => false;
  headers = {};
  #http = createServer((request, reply) => this.#answer(request, reply));

  static async start() {
    const server = new Server();
    await new Promise((ready) => server.#http.listen(0, "127.0.0.1", ready));
    server.origin = `http://127.0.0.1:${server.#http.address().port}`;
    return server;
  }

  /** Puts a folder on the mock hub, which is at /hub. */
  publish(id, folder) {
    this.folders[`/hub/${id}/resolve/main/`] = folder;
  }

  #answer(request, reply) {
    const path = decodeURIComponent(new URL(request.url, this.origin).pathname);
    for (const [name, value] of Object.entries(this.headers)) reply.setHeader(name, value);
    if (path === "/")
      return reply.setHeader("Content-Type", "text/html").end("<!doctype html><link rel=icon href=data:,>");
    const start = Object.keys(this.folders).find((start) => path.startsWith(start));
    const file = start && !path.includes("..") && join(this.folders[start], path.slice(start.length) || "index.html");
    if (/^\/(hub|fixtures)\//.test(path)) {
      this.requests.push({ path, headers: request.headers });
      if (this.interfere({ path, file, request, reply })) return;
    }
    const found = file && existsSync(file) && statSync(file);
    // The hub does not say whether a repository is missing or private.
    if (!found || found.isDirectory()) return reply.writeHead(!start && path.startsWith("/hub/") ? 401 : 404).end();
    const offset = Number(request.headers.range?.match(/^bytes=(\d+)-$/)?.[1] ?? 0);
    reply.writeHead(offset ? 206 : 200, {
      "Content-Type": TYPES[extname(path)] ?? (path.endsWith("/") ? "text/html" : "application/octet-stream"),
      "Content-Length": found.size - offset,
      ETag: etagOf(file),
      ...(offset && { "Content-Range": `bytes ${offset}-${found.size - 1}/${found.size}` }),
    });
    createReadStream(file, { start: offset }).pipe(reply);
  }

  close() {
    this.#http.closeAllConnections();
    this.#http.close();
  }
}

export function etagOf(file) {
  const { size, mtimeMs } = statSync(file);
  return `"${size}-${mtimeMs}"`;
}

/** A browser with a profile on disk, since a private window has little room for a cache. It reaches only this machine. */
export async function launch(options = {}) {
  const profile = mkdtempSync(join(tmpdir(), "shadelate-web-"));
  const context = await chromium.launchPersistentContext(profile, {
    executablePath: process.env.CHROMIUM ?? "/usr/bin/chromium",
    args: [
      "--enable-unsafe-webgpu",
      "--use-webgpu-adapter=swiftshader",
      "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ],
    ...options,
  });
  process.on("exit", () => rmSync(profile, { recursive: true, force: true, maxRetries: 5 }));
  return context;
}

/** A blank page on which `shadelate` and `lab` are the package. `warnings` and `errors` collect what it logs. */
export async function openPackage(context, server, prepare) {
  const page = Object.assign(await context.newPage(), { warnings: [], errors: [] });
  page.on("console", (message) => message.type() === "warning" && page.warnings.push(message.text()));
  page.on("pageerror", (error) => page.errors.push(error.message));
  if (prepare) await page.addInitScript(prepare);
  await page.goto(server.origin);
  await page.evaluate(async () => {
    globalThis.shadelate = await import("/pkg/shadelate.js");
    globalThis.lab = await import("/pkg/lab.js");
    globalThis.failure = (promise) =>
      promise.then(
        () => "no error",
        (error) => `${error.kind ?? error.name}: ${error.message}`,
      );
  });
  return page;
}
