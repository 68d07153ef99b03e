// Draws frames on WebGPU, or without that on the CPU. A device that fails is opened again.

import { open, reasonOf } from "./machines.js";

/**
 * @typedef {{ re: number, im: number, pixel: number, most: number, side: number }} Frame
 * @typedef {{ description: string, isSoftware: boolean, largest: number, reason?: string }} Opened
 *   `reason` says why it is not WebGPU.
 * @typedef {{ opened: Opened, sources: string[] } | { image: ImageData, milliseconds: number } | { error: string }} Reply
 */

/** @type {import("./pkg/demo.js").Machine | undefined} */
let machine;

/** @type {(reply: Reply) => void} */
const reply = (message) => postMessage(message);

/** @returns {Promise<string>} The adapter's maker and design, which browsers tell more readily than its name. */
async function make() {
  const adapter = await Reflect.get(navigator, "gpu")?.requestAdapter({ powerPreference: "high-performance" });
  return `${adapter?.info.vendor ?? ""} ${adapter?.info.architecture ?? ""}`.trim();
}

async function openBest() {
  /** @type {string | undefined} */
  let reason;
  const best = await open("wgpu").catch((error) => {
    reason = reasonOf(error);
    return open("cpu");
  });
  const description = (!reason && (await make())) || best.description();
  const opened = { description, isSoftware: best.isSoftware(), largest: best.largest(), reason };
  reply({ opened, sources: best.sources() });
  return best;
}

/** @param {Frame} frame */
async function draw({ re, im, pixel, most, side }) {
  machine ??= await openBest();
  const start = performance.now();
  try {
    const pixels = await machine.mandelbrot(re, im, pixel, most, side, side);
    reply({ image: new ImageData(new Uint8ClampedArray(pixels), side), milliseconds: performance.now() - start });
  } catch (error) {
    machine.free();
    machine = undefined;
    throw error;
  }
}

onmessage = ({ data }) =>
  draw(data)
    .catch(() => draw(data))
    .catch((error) => reply({ error: reasonOf(error) }));
