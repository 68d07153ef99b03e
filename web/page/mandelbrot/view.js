// The part of the complex plane that the picture shows.

/**
 * @typedef {{ re: number, im: number, width: number }} View Its centre, and the length of a side.
 * @typedef {{ x: number, y: number }} Point Right of and below the picture's centre, as shares of a side.
 * @typedef {{ from?: Point, to?: Point, zoom?: number }} Move
 *   Takes what is at `from` to `to`, and magnifies about it. The points default to the centre.
 */

/** @type {View} */
export const HOME = { re: -0.7, im: 0, width: 3 };
/** Any narrower, and neighbouring pixels would be the same `f32`. */
export const NARROWEST = 1e-4;
export const WIDEST = 2 * HOME.width;
/** The centre stays this near to zero, since there is nothing to see farther out. */
const REACH = 2.5;
/** @type {Point} */
const CENTRE = { x: 0, y: 0 };

/**
 * @param {number} value
 * @param {number} least
 * @param {number} most
 * @returns {number}
 */
export function clamp(value, least, most) {
  return Math.min(Math.max(value, least), most);
}

/**
 * @param {View} view
 * @param {Move} move
 * @returns {View}
 */
export function moved(view, { from = CENTRE, to = CENTRE, zoom = 1 }) {
  const width = clamp(view.width / zoom, NARROWEST, WIDEST);
  const re = view.re + (from.x * view.width - to.x * width);
  const im = view.im - (from.y * view.width - to.y * width);
  return { re: clamp(re, -REACH, REACH), im: clamp(im, -REACH, REACH), width };
}

/**
 * @param {View} view
 * @returns {string}
 */
export function describe({ re, im, width }) {
  const centre = `${re < 0 ? "−" : ""}${Math.abs(re).toFixed(5)} ${im < 0 ? "−" : "+"} ${Math.abs(im).toFixed(5)}i`;
  const zoom = Number((HOME.width / width).toPrecision(3));
  return `Centre ${centre}, zoom ${zoom}×${width === NARROWEST ? " (the most that 32-bit floats allow)" : ""}`;
}
