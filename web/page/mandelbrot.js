// Panning and zooming. One frame is drawn at a time, of the latest view.

import { find, say, start } from "./dom.js";

/** @import { Frame, Opened, Reply } from "./mandelbrot-worker.js" */

const HOME = { re: -0.7, im: 0, width: 3 };
/** Any narrower, and neighbouring pixels would be the same `f32`. */
const NARROWEST = 1e-4;
const MOST_PIXELS = 800;

const canvas = find("canvas", HTMLCanvasElement);
let view = HOME;

/**
 * Moves by these shares of the width, and then scales about the point that is `about` from the centre.
 * @param {number} right
 * @param {number} down
 * @param {number} [scale]
 * @param {[number, number]} [about]
 * @returns {typeof HOME}
 */
function moved(right, down, scale = 1, about = [0, 0]) {
  const width = Math.min(Math.max(view.width * scale, NARROWEST), 2 * HOME.width);
  /** @type {(value: number) => number} */
  const near = (value) => Math.min(Math.max(value, -2.5), 2.5);
  const re = near(view.re + right * view.width + about[0] * (view.width - width));
  return { re, im: near(view.im - down * view.width - about[1] * (view.width - width)), width };
}

/** @type {Record<string, (() => typeof HOME) | undefined>} */
const KEYS = {
  ArrowLeft: () => moved(-0.1, 0),
  ArrowRight: () => moved(0.1, 0),
  ArrowUp: () => moved(0, -0.1),
  ArrowDown: () => moved(0, 0.1),
  "+": () => moved(0, 0, 0.5),
  "=": () => moved(0, 0, 0.5),
  "-": () => moved(0, 0, 2),
};

/** @param {(next: typeof HOME) => void} show */
function listen(show) {
  find("zoom-in", HTMLButtonElement).onclick = () => show(moved(0, 0, 0.5));
  find("zoom-out", HTMLButtonElement).onclick = () => show(moved(0, 0, 2));
  find("reset", HTMLButtonElement).onclick = () => show(HOME);
  canvas.onkeydown = (event) => {
    const next = event.ctrlKey || event.metaKey || event.altKey ? undefined : KEYS[event.key];
    if (!next) return;
    event.preventDefault();
    show(next());
  };
  canvas.onwheel = (event) => {
    if (document.activeElement !== canvas) return;
    event.preventDefault();
    const side = canvas.clientWidth;
    show(moved(0, 0, event.deltaY > 0 ? 1.25 : 0.8, [event.offsetX / side - 0.5, event.offsetY / side - 0.5]));
  };
  /** @type {PointerEvent | undefined} */
  let last;
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    last = event;
  };
  canvas.onpointermove = (event) => {
    if (last?.pointerId !== event.pointerId || !canvas.hasPointerCapture(event.pointerId)) return;
    show(moved((last.x - event.x) / canvas.clientWidth, (last.y - event.y) / canvas.clientWidth));
    last = event;
  };
  new ResizeObserver(() => show(view)).observe(canvas);
}

/** @param {(device: Opened) => void} onOpen Hears of each device that it opens. */
export function startMandelbrot(onOpen) {
  /** @type {typeof HOME | undefined} */
  let drawing;

  function draw() {
    const side = Math.max(1, Math.min(Math.round(canvas.clientWidth * devicePixelRatio), MOST_PIXELS));
    const { re, im, width } = (drawing = view);
    const most = Math.round(200 + 60 * Math.log2(HOME.width / width));
    /** @type {Frame} */
    const frame = { re: re - width / 2, im: im + width / 2, pixel: width / side, most, side };
    worker.postMessage(frame);
  }

  /** @param {Reply} reply */
  function receive(reply) {
    if ("opened" in reply) {
      say("rust", reply.sources[0]);
      say("wgsl", reply.sources[1]);
      return onOpen(reply.opened);
    }
    if ("error" in reply) {
      say("view", `It could not be drawn: ${reply.error}`);
    } else if (drawing) {
      canvas.width = canvas.height = reply.image.width;
      canvas.getContext("2d")?.putImageData(reply.image, 0, 0);
      const centre = `${drawing.re.toFixed(5)} ${drawing.im < 0 ? "−" : "+"} ${Math.abs(drawing.im).toFixed(5)}i`;
      say("view", `${centre} at ${+(HOME.width / drawing.width).toPrecision(3)}×, in ${reply.milliseconds.toFixed(0)} ms`);
    }
    if (drawing === view) drawing = undefined;
    else draw();
  }

  const worker = start("mandelbrot-worker.js", receive, (reason) => say("device", `Nothing can run: ${reason}`));
  listen((next) => {
    view = next;
    if (!drawing) draw();
  });
}
