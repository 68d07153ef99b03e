// Timing work, and foreseeing how long that will take. Every time is in milliseconds.

/** A timing goes on for at least this long and for so many runs. */
const SHORTEST_TIMING = 300;
const FEWEST_RUNS = 3;
/** But it starts no run after this long, since a slow run hardly varies. */
const LONGEST_TIMING = 2000;
/** Quicker work is repeated within each run, since browsers blur their clocks. */
const SHORTEST_RUN = 2;

/** Work is foreseen from trials at smaller sizes, which double from this one. */
const FIRST_TRIAL_SIZE = 128;
/** A trial this long is mostly arithmetic, and so gives a fair estimate. */
const FAIR_TRIAL = 30;
/** A trial this long is so even in a browser that takes 100 ms to notice that a GPU has finished. */
const SURE_TRIAL = 250;

/**
 * @param {() => unknown} work
 * @returns {Promise<number>}
 */
export async function timeOneRun(work) {
  const start = performance.now();
  let repeats = 0;
  do {
    await work();
    repeats += 1;
  } while (performance.now() - start < SHORTEST_RUN);
  return (performance.now() - start) / repeats;
}

/**
 * @param {() => unknown} work
 * @returns {Promise<number>}
 */
export async function medianTime(work) {
  const start = performance.now();
  const times = [];
  do times.push(await timeOneRun(work));
  while (performance.now() - start < (times.length < FEWEST_RUNS ? LONGEST_TIMING : SHORTEST_TIMING));
  return times.sort((x, y) => x - y)[(times.length - 1) >> 1];
}

/**
 * @param {number} run
 * @returns {number} How long `medianTime` takes over work that takes `run`.
 */
export function timingDuration(run) {
  return Math.max(SHORTEST_TIMING, run * Math.min(FEWEST_RUNS, Math.ceil(LONGEST_TIMING / run)));
}

/**
 * Estimates one multiplication of size `n`, whose work grows as the cube of that. A short trial is partly overhead,
 * so it estimates too much, and only a long trial may say that the work `isTooLong`.
 * @param {number} n
 * @param {(run: number) => boolean} isTooLong
 * @param {(size: number) => Promise<number>} trial Times a multiplication of that size.
 * @returns {Promise<number>}
 */
export async function estimateRun(n, isTooLong, trial) {
  let estimate = SHORTEST_RUN;
  for (let size = FIRST_TRIAL_SIZE; 2 * size <= n; size *= 2) {
    const time = await trial(size);
    estimate = time * (n / size) ** 3;
    if (time >= (isTooLong(estimate) ? SURE_TRIAL : FAIR_TRIAL)) break;
  }
  return estimate;
}
