import { fileURLToPath } from "node:url";
import { defineConfig } from "vite";

/** @param {string} path */
const here = (path) => fileURLToPath(new URL(path, import.meta.url));

export default defineConfig({
  // The site can then be published under any path.
  base: "./",
  define: { HUB: JSON.stringify(process.env.HF_ENDPOINT) ?? "undefined" },
  resolve: { alias: { "shadelate/lab": here("../pkg/lab.js"), shadelate: here("../pkg/shadelate.js") } },
  worker: { format: "es" },
  build: {
    target: "es2022",
    rollupOptions: { input: ["index.html", "lab.html", "check.html"].map(here) },
  },
});
