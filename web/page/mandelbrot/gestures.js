// Turns keys, the wheel, drags and pinches on the canvas into moves of the view.

import { clamp } from "./view.js";

/**
 * @import { Move, Point } from "./view.js"
 * @typedef {(move: Move) => void} OnMove
 */

/** @type {Record<string, Move | undefined>} */
const KEYS = {
  ArrowLeft: { from: { x: -0.1, y: 0 } },
  ArrowRight: { from: { x: 0.1, y: 0 } },
  ArrowUp: { from: { x: 0, y: -0.1 } },
  ArrowDown: { from: { x: 0, y: 0.1 } },
  "+": { zoom: 2 },
  "=": { zoom: 2 },
  "-": { zoom: 0.5 },
};

/** A scroll of so many pixels doubles the zoom. A notch of a mouse's wheel is about 100. */
const SCROLL_TO_DOUBLE = 300;
/** The same for a pinch on a trackpad, which arrives as small scrolls with Ctrl held. */
const PINCH_TO_DOUBLE = 70;
/** Some browsers count a scroll in lines, three to a notch. */
const PIXELS_IN_A_LINE = 33;

/**
 * @param {HTMLElement} canvas
 * @param {MouseEvent} event
 * @returns {Point}
 */
function pointOf(canvas, { clientX, clientY }) {
  const { left, top, width, height } = canvas.getBoundingClientRect();
  return { x: (clientX - left) / width - 0.5, y: (clientY - top) / height - 0.5 };
}

/**
 * @param {HTMLElement} canvas
 * @param {OnMove} onMove
 */
function listenToKeys(canvas, onMove) {
  canvas.onkeydown = (event) => {
    if (event.key === "Escape") canvas.blur();
    const move = KEYS[event.key];
    if (!move || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    onMove(move);
  };
}

/**
 * @param {HTMLElement} canvas
 * @param {OnMove} onMove
 */
function listenToWheel(canvas, onMove) {
  canvas.onwheel = (event) => {
    // Someone who is only scrolling past must not be caught.
    if (document.activeElement !== canvas && !event.ctrlKey) return;
    event.preventDefault();
    // By `deltaMode`, the unit is a pixel, a line or a page.
    const unit = [1, PIXELS_IN_A_LINE, canvas.clientHeight][event.deltaMode];
    const up = -event.deltaY * unit;
    // A real wheel with Ctrl held looks like a very fast pinch, and is held to one doubling a notch.
    const doublings = event.ctrlKey ? clamp(up / PINCH_TO_DOUBLE, -1, 1) : up / SCROLL_TO_DOUBLE;
    const to = pointOf(canvas, event);
    const from = { x: to.x + (event.deltaX * unit) / canvas.clientWidth, y: to.y };
    onMove({ from, to, zoom: 2 ** doublings });
  };
}

/**
 * @param {Map<number, Point>} pointers
 * @returns {{ middle: Point, spread: number }} Of the first two. A single pointer has no spread.
 */
function gripOf(pointers) {
  const [first, second = first] = pointers.values();
  return {
    middle: { x: (first.x + second.x) / 2, y: (first.y + second.y) / 2 },
    spread: Math.hypot(first.x - second.x, first.y - second.y),
  };
}

/**
 * Keeps the picture under the mouse or the fingers, so that one drags it and two also zoom.
 * @param {HTMLElement} canvas
 * @param {OnMove} onMove
 */
function listenToPointers(canvas, onMove) {
  /** @type {Map<number, Point>} Where each one that is down was last seen, by its id. */
  const pointers = new Map();
  canvas.onpointerdown = (event) => {
    if (event.button !== 0) return;
    canvas.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, pointOf(canvas, event));
  };
  canvas.onpointermove = (event) => {
    if (!pointers.has(event.pointerId)) return;
    // A single finger is for scrolling the page.
    const isScrolling = event.pointerType === "touch" && pointers.size === 1;
    const before = gripOf(pointers);
    pointers.set(event.pointerId, pointOf(canvas, event));
    const after = gripOf(pointers);
    const zoom = before.spread > 0 && after.spread > 0 ? after.spread / before.spread : 1;
    if (!isScrolling) onMove({ from: before.middle, to: after.middle, zoom });
  };
  canvas.onpointerup = canvas.onpointercancel = (event) => pointers.delete(event.pointerId);
  // `touch-action` cannot say "one finger scrolls, but two do not".
  canvas.addEventListener("touchmove", (event) => event.targetTouches.length > 1 && event.cancelable && event.preventDefault());
  canvas.ondblclick = (event) => {
    const point = pointOf(canvas, event);
    onMove({ from: point, to: point, zoom: 2 });
  };
}

/**
 * @param {HTMLElement} canvas
 * @param {OnMove} onMove
 */
export function listenToGestures(canvas, onMove) {
  listenToKeys(canvas, onMove);
  listenToWheel(canvas, onMove);
  listenToPointers(canvas, onMove);
}
