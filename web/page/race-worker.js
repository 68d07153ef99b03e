// Times each contender, and checks its product before and after.

import { open, reasonOf } from "./machines.js";
import { Product } from "./pkg/demo.js";

/**
 * @typedef {{ withRead: number, without: number, gflops: number }} Timing In milliseconds.
 * @typedef {{ state: string, isSoftware?: boolean, timing?: Timing, error?: number }} Outcome
 * @typedef {Outcome | { share: number }} Report
 * @typedef {{ run(): unknown, read(): ArrayLike<number> | Promise<ArrayLike<number>>, free?(): void }} Contender
 * @typedef {{ n: number, a: Float32Array, b: Float32Array, known: Map<number, number> }} Problem
 */

/** A sum of 8192 terms in f32 is off by a tenth of this. */
const TOLERANCE = 2e-5;
const [FEWEST_RUNS, MOST_RUNS, MILLISECONDS] = [3, 101, 300];
/** Quicker work is repeated within each run, since browsers blur their clocks. */
const SHORTEST_RUN = 2;

/** @type {(report: Report) => void} */
const report = (message) => postMessage(message);

/**
 * @param {number} n
 * @returns {Problem} With some entries of the product, by their places.
 */
function pose(n) {
  const [a, b] = [0, 1].map(() => new Float32Array(n * n).map(() => 2 * Math.random() - 1));
  const lines = () => [0, n - 1, ...Array.from({ length: 14 }, () => Math.floor(n * Math.random()))];
  const [known, columns] = [new Map(), lines()];
  for (const i of lines()) {
    for (const j of columns) known.set(i * n + j, a.subarray(i * n, i * n + n).reduce((sum, x, k) => sum + x * b[k * n + j], 0));
  }
  return { n, a, b, known };
}

/**
 * The usual three loops, in the order that suits the cache.
 * @param {number} n
 * @param {Float64Array[]} matrices The two sides, and the product.
 * @returns {Float64Array}
 */
function multiply(n, [a, b, c]) {
  c.fill(0);
  for (let i = 0; i < n; i++) {
    for (let k = 0; k < n; k++) {
      const factor = a[i * n + k];
      for (let j = 0; j < n; j++) c[i * n + j] += factor * b[k * n + j];
    }
  }
  return c;
}

/**
 * @param {() => unknown} work
 * @param {number} done The share of this contender's turn that is over. This takes 0.4 more.
 * @returns {Promise<number>} Its median milliseconds.
 */
async function time(work, done) {
  const [times, first] = [/** @type {number[]} */ ([]), performance.now()];
  for (let share = 0; share < 1; report({ share: done + 0.4 * share })) {
    const start = performance.now();
    let count = 0;
    for (; count === 0 || performance.now() - start < SHORTEST_RUN; count++) await work();
    times.push((performance.now() - start) / count);
    share = Math.min(1, times.length / FEWEST_RUNS, Math.max(times.length / MOST_RUNS, (performance.now() - first) / MILLISECONDS));
  }
  return times.sort((x, y) => x - y)[times.length >> 1];
}

/**
 * @param {Problem} problem
 * @param {Contender} contender
 * @returns {Promise<Outcome>}
 */
async function measure({ n, known }, contender) {
  async function check() {
    const product = await contender.read();
    return Math.hypot(...Array.from(known, ([place, exact]) => product[place] - exact)) / Math.hypot(...known.values());
  }
  try {
    let error = await check();
    if (error <= TOLERANCE) {
      const [withRead, without] = [await time(() => contender.read(), 0.1), await time(() => contender.run(), 0.5)];
      error = Math.max(error, await check());
      if (error <= TOLERANCE) return { state: "Right", timing: { withRead, without, gflops: (2e-6 * n ** 3) / without }, error };
    }
    return { state: "Wrong result", error };
  } finally {
    contender.free?.();
  }
}

/**
 * @param {Problem} problem
 * @param {"wgpu" | "cpu"} name
 * @param {boolean} isTiled
 * @returns {Promise<Outcome>}
 */
async function onDevice(problem, name, isTiled) {
  const machine = await open(name).catch(reasonOf);
  if (typeof machine === "string") return { state: `Not available: ${machine}` };
  try {
    const outcome = await measure(problem, new Product(machine, isTiled, problem.n, problem.a, problem.b));
    return { ...outcome, isSoftware: machine.isSoftware() };
  } finally {
    machine.free();
  }
}

/** @param {Problem} problem */
async function plainly(problem) {
  const matrices = [problem.a, problem.b, problem.a].map((matrix) => new Float64Array(matrix));
  const run = () => multiply(problem.n, matrices);
  return measure(problem, { run, read: run });
}

/** @param {MessageEvent<number>} event */
onmessage = async ({ data: n }) => {
  /** @type {Problem | undefined} */
  let problem;
  /** @type {((problem: Problem) => Promise<Outcome>)[]} */
  const contenders = [plainly, (own) => onDevice(own, "cpu", false), (own) => onDevice(own, "wgpu", true), (own) => onDevice(own, "wgpu", false)];
  for (const contender of contenders) {
    try {
      report(await contender((problem ??= pose(n))));
    } catch (error) {
      report({ state: `Failed: ${reasonOf(error)}` });
    }
  }
};
