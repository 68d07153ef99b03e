// Opening devices, within a worker.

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

/**
 * @param {"wgpu" | "cpu"} name
 * @returns {Promise<Machine>}
 */
export async function open(name) {
  await (loading ??= init());
  return Machine.open(name);
}
