// Keeps the canvas up with the view. The worker draws one frame at a time, always of the latest view, and meanwhile
// the last frame is stretched into place. A slow device draws coarse drafts until the view comes to rest.

import { find, say, setAvailable, startWorker } from "../dom.js";
import { listenToGestures } from "./gestures.js";
import { HOME, NARROWEST, WIDEST, clamp, describe, moved } from "./view.js";

/**
 * @import { View } from "./view.js"
 * @import { Drawn, Frame, Opened, Reply } from "./worker.js"
 */

/** The longest side of a frame, in pixels. */
const MOST_PIXELS = 800;
/** After a full frame that took more milliseconds than this, moves are drawn as drafts. */
const SLOW_FRAME = 150;
/** A draft's pixels are so many times as wide. */
const DRAFT_COARSENESS = 4;
/** A view that stays for so many milliseconds gets its full frame, which nothing can interrupt. */
const REST = 200;

const canvas = find("canvas", HTMLCanvasElement);
const zoomIn = find("zoom-in", HTMLButtonElement);
const zoomOut = find("zoom-out", HTMLButtonElement);

/** @type {Worker} */
let worker;
let view = HOME;
/** @type {Drawn | undefined} */
let latest;
let isDrawing = false;
/** Whether the view has changed since the last frame was asked for. */
let isStale = true;
let isSlow = false;
/** @type {number | undefined} */
let restTimer;

/** @returns {number} */
function fullSide() {
  return clamp(Math.round(canvas.clientWidth * devicePixelRatio), 1, MOST_PIXELS);
}

/** Puts the latest frame where it belongs in the present view. */
function paint() {
  if (!latest) return;
  const { image, view: drawn } = latest;
  // Setting the size also clears the canvas.
  canvas.width = canvas.height = image.width;
  const pixelsPerUnit = canvas.width / view.width;
  const side = (drawn.width / view.width) * canvas.width;
  const margin = (canvas.width - side) / 2;
  const left = margin + (drawn.re - view.re) * pixelsPerUnit;
  const top = margin - (drawn.im - view.im) * pixelsPerUnit;
  canvas.getContext("2d")?.drawImage(image, left, top, side, side);
}

/** @param {boolean} isBusy */
function showBusy(isBusy) {
  find("drawing", HTMLElement).hidden = !isBusy;
  find("view", HTMLElement).setAttribute("aria-busy", String(isBusy));
}

/** @param {number} side */
function request(side) {
  isDrawing = true;
  isStale = false;
  /** @type {Frame} */
  const frame = { view, side };
  worker.postMessage(frame);
}

/** Asks for whichever frame is needed next, unless the worker is still on one. */
function drawNext() {
  if (isDrawing) return;
  clearTimeout(restTimer);
  const isCoarse = (latest?.image.width ?? 0) < fullSide();
  showBusy(isStale || isCoarse);
  if (isStale) request(isSlow ? Math.ceil(fullSide() / DRAFT_COARSENESS) : fullSide());
  else if (isCoarse) restTimer = setTimeout(() => request(fullSide()), REST);
}

/** @param {View} next */
function show(next) {
  view = next;
  isStale = true;
  setAvailable(zoomIn, view.width > NARROWEST);
  setAvailable(zoomOut, view.width < WIDEST);
  paint();
  drawNext();
  say("view", `${describe(view)}.`);
}

/** @param {Drawn} drawn */
function keep(drawn) {
  latest?.image.close();
  latest = drawn;
  paint();
  if (drawn.image.width < fullSide()) return;
  isSlow = drawn.milliseconds > SLOW_FRAME;
  if (!isStale) say("view", `${describe(view)}, drawn in ${Math.ceil(drawn.milliseconds)} ms.`);
}

/**
 * @param {(device: Opened) => void} onOpen Hears of each device that opens.
 * @param {(reason: string) => void} onFailure Hears that none can.
 */
export function startMandelbrot(onOpen, onFailure) {
  /** @param {Reply} reply */
  function receive(reply) {
    if ("failure" in reply) return onFailure(reply.failure);
    if ("opened" in reply) {
      say("rust", reply.rust);
      say("wgsl", reply.wgsl);
      return onOpen(reply.opened);
    }
    isDrawing = false;
    if ("error" in reply) {
      showBusy(false);
      return say("view", `It could not be drawn: ${reply.error}`);
    }
    keep(reply);
    drawNext();
  }

  worker = startWorker("mandelbrot/worker.js", receive, onFailure);
  zoomIn.onclick = () => show(moved(view, { zoom: 2 }));
  zoomOut.onclick = () => show(moved(view, { zoom: 0.5 }));
  find("reset", HTMLButtonElement).onclick = () => show(HOME);
  listenToGestures(canvas, (move) => show(moved(view, move)));
  // An observer is also called once at the start, which asks for the first frame.
  new ResizeObserver(drawNext).observe(canvas);
}
