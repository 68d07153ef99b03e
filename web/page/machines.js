// Loading kernmill and opening its devices, within a worker.

import init, { Machine } from "./pkg/demo.js";

/** @type {Promise<unknown> | undefined} */
let loading;

/**
 * @param {unknown} error
 * @returns {string}
 */
export function reasonOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/** @returns {Promise<void>} */
async function load() {
  if (!("WebAssembly" in globalThis)) throw new Error("this browser has WebAssembly turned off");
  try {
    await init();
  } catch (cause) {
    throw new Error(`its WebAssembly module did not load (${reasonOf(cause)})`, { cause });
  }
}

/**
 * @param {"wgpu" | "cpu"} name
 * @returns {Promise<Machine>}
 */
export async function open(name) {
  await (loading ??= load());
  return Machine.open(name);
}
