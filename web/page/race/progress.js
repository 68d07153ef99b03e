// The progress bar, and the running row's status. They go by the clock, because one multiplication may take minutes
// and nothing can be learnt of it until it ends.

import { find } from "../dom.js";
import { roughly } from "./format.js";

/** @import { Row } from "./table.js" */

/** In milliseconds, as all times here are. */
const TICK = 200;
/** A turn begins with compiling and trials, which get this share of its part of the bar and take about this long. */
const WARM_UP = { share: 0.3, expected: 10_000 };

const bar = find("progress", HTMLProgressElement);
/** @type {number | undefined} */
let ticker;

/**
 * Moves the bar from where it is towards `target`. It slows as it nears, so it keeps moving if the work is late.
 * @param {number} target
 * @param {number} expected
 * @param {(elapsed: number) => void} onTick
 */
function advance(target, expected, onTick) {
  const from = bar.value;
  const start = performance.now();
  function tick() {
    const elapsed = performance.now() - start;
    const share = elapsed / Math.hypot(elapsed, expected / 2);
    bar.value = from + (target - from) * share;
    onTick(elapsed);
  }
  clearInterval(ticker);
  ticker = setInterval(tick, TICK);
  tick();
}

/**
 * @param {Row} row
 * @param {number} number Its place among the race's turns, from zero.
 * @param {number} count The race's turns.
 */
export function showWarmUp(row, number, count) {
  bar.max = count;
  bar.value = number;
  advance(number + WARM_UP.share, WARM_UP.expected, (elapsed) => {
    row.showStatus(`Running: warming up for ${Math.floor(elapsed / 1000)}\u00a0s`);
  });
}

/**
 * @param {Row} row
 * @param {number} number
 * @param {number} expected
 */
export function showTiming(row, number, expected) {
  advance(number + 1, expected, (elapsed) => {
    const left = expected - elapsed;
    // A turn that is only a little late is not worth a remark.
    const isLate = -left > Math.max(2000, expected / 5);
    row.showStatus(isLate ? "Running: slower than expected" : `Running: ${roughly(left)} left`);
  });
}

/** @param {boolean} isFinished */
export function stopProgress(isFinished) {
  clearInterval(ticker);
  bar.value = isFinished ? bar.max : 0;
}
