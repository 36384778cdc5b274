// Chooses the browser's adapter, and hands it to wgpu.

import { OpenDevice } from "./core/core.js";
import { ShadelateError } from "./error.js";
import { drive } from "./runtime.js";

/**
 * @param {string} choice
 * @returns {Promise<OpenDevice>}
 */
export async function openDevice(choice) {
  if (!["auto", "gpu", "cpu"].includes(choice))
    throw new ShadelateError("Options", "the devices are auto, gpu and cpu");
  const adapter =
    choice === "cpu" ? null : await navigator.gpu?.requestAdapter({ powerPreference: "high-performance" });
  if (choice === "gpu") {
    if (adapter) return open(adapter);
    const cause = isSecureContext
      ? "this browser offers no WebGPU adapter"
      : "WebGPU needs a page from https or localhost";
    throw new ShadelateError("NoDevice", cause);
  }
  // The CPU is faster than an adapter that runs on it.
  if (!adapter || isSoftware(adapter.info)) return OpenDevice.cpu();
  return open(adapter).catch((error) => {
    console.warn(`shadelate: ${error.message}; using the CPU`);
    return OpenDevice.cpu();
  });
}

/** @param {GPUAdapterInfo} info */
function isSoftware(info) {
  return Boolean(info.isFallbackAdapter) || ["swiftshader", "warp"].includes(info.architecture);
}

/**
 * wgpu 31 can neither take an adapter nor ask for subgroups. So its one request is answered
 * with this adapter, which adds them.
 * @param {GPUAdapter} adapter
 * @returns {Promise<OpenDevice>}
 */
async function open(adapter) {
  const { info, features } = adapter;
  const hasSubgroups = features.has("subgroups") && Boolean(info.subgroupMinSize);
  const requestDevice = adapter.requestDevice.bind(adapter);
  adapter.requestDevice = (descriptor) => {
    /** @type {GPUFeatureName[]} */
    const requiredFeatures = [...(descriptor?.requiredFeatures ?? [])];
    if (hasSubgroups) requiredFeatures.push("subgroups");
    return requestDevice({ ...descriptor, requiredFeatures });
  };

  const name = info.description || [info.vendor, info.architecture].join(" ").trim() || "unnamed GPU";
  const earlier = Object.getOwnPropertyDescriptor(navigator.gpu, "requestAdapter");
  navigator.gpu.requestAdapter = async () => adapter;
  try {
    // No browser says whether a GPU has memory of its own. NVIDIA's nearly always do.
    return drive(OpenDevice.gpu(name, navigator.userAgent, isSoftware(info), info.vendor === "nvidia", hasSubgroups));
  } finally {
    if (earlier) Object.defineProperty(navigator.gpu, "requestAdapter", earlier);
    else Reflect.deleteProperty(navigator.gpu, "requestAdapter");
  }
}
