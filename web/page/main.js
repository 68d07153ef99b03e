// Starts the page, and says at its top which device it runs on, or why it cannot run.

import { find, say } from "./dom.js";
import { startMandelbrot } from "./mandelbrot/canvas.js";
import { allowRace } from "./race/form.js";

/** @import { Opened } from "./mandelbrot/worker.js" */

const reload = find("reload", HTMLButtonElement);
reload.onclick = () => location.reload();

/**
 * @param {Opened} device
 * @returns {string}
 */
function describe({ description, isSoftware, whyNotWebGpu }) {
  if (whyNotWebGpu) return `Running on ${description}, since ${whyNotWebGpu}.`;
  const caveat = " This is a software adapter, which imitates a GPU on the CPU, so expect it to be slow.";
  return `Running on WebGPU: ${description}.${isSoftware ? caveat : ""}`;
}

/** @param {Opened} device */
function onOpen(device) {
  say("device", describe(device));
  allowRace(device.largest);
}

/** @param {string} reason */
function onFailure(reason) {
  say("device", `kernmill could not start: ${reason}.`);
  find("device", HTMLElement).classList.add("bad");
  reload.hidden = false;
  // Its picture, its listings and its buttons all come from kernmill.
  find("mandelbrot", HTMLElement).hidden = true;
}

startMandelbrot(onOpen, onFailure);
