// Draws frames on WebGPU, or without that on the CPU. A device that fails is opened again.

import { open, reasonOf } from "../machines.js";
import { HOME } from "./view.js";

/**
 * @import { Machine } from "../pkg/demo.js"
 * @import { View } from "./view.js"
 * @typedef {{ view: View, side: number }} Frame What the page asks for. `side` is in pixels.
 * @typedef {{ view: View, image: ImageBitmap, milliseconds: number }} Drawn
 * @typedef {{ description: string, isSoftware: boolean, largest: number, whyNotWebGpu?: string }} Opened
 *   `largest` is the side of the largest matrix that the device holds.
 * @typedef {{ opened: Opened, rust: string, wgsl: string } | Drawn | { error: string } | { failure: string }} Reply
 *   An `error` loses one frame. After a `failure` there is no device.
 */

/** @type {Machine | undefined} */
let machine;

/** @type {(reply: Reply) => void} */
const reply = (message) => postMessage(message);

/** @returns {Promise<string>} The adapter's maker and design, which browsers tell more readily than its name. */
async function adapterMake() {
  const adapter = await Reflect.get(navigator, "gpu")?.requestAdapter({ powerPreference: "high-performance" });
  return `${adapter?.info?.vendor ?? ""} ${adapter?.info?.architecture ?? ""}`.trim();
}

/** @returns {Promise<Machine>} */
async function openBest() {
  /** @type {string | undefined} */
  let whyNotWebGpu;
  const best = await open("wgpu").catch((error) => {
    whyNotWebGpu = reasonOf(error);
    return open("cpu");
  });
  const description = (!whyNotWebGpu && (await adapterMake())) || best.description();
  const [rust, wgsl] = best.sources();
  reply({ opened: { description, isSoftware: best.isSoftware(), largest: best.largest(), whyNotWebGpu }, rust, wgsl });
  return best;
}

/**
 * @param {Machine} device
 * @param {Frame} frame
 * @returns {Promise<Drawn>}
 */
async function draw(device, { view, side }) {
  const { re, im, width } = view;
  // The deeper the zoom, the longer points take to escape.
  const mostSteps = Math.round(200 + 60 * Math.log2(HOME.width / width));
  const start = performance.now();
  const pixels = await device.mandelbrot(re - width / 2, im + width / 2, width / side, mostSteps, side, side);
  const milliseconds = performance.now() - start;
  return { view, image: await createImageBitmap(new ImageData(new Uint8ClampedArray(pixels), side)), milliseconds };
}

/**
 * @param {Frame} frame
 * @returns {Promise<Reply>}
 */
async function attempt(frame) {
  try {
    machine ??= await openBest();
  } catch (error) {
    return { failure: reasonOf(error) };
  }
  try {
    return await draw(machine, frame);
  } catch (error) {
    machine.free();
    machine = undefined;
    return { error: reasonOf(error) };
  }
}

/** @param {MessageEvent<Frame>} event */
onmessage = async ({ data: frame }) => {
  const first = await attempt(frame);
  reply("error" in first ? await attempt(frame) : first);
};
