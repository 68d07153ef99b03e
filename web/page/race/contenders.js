// The ways to multiply, and how each is timed and checked.

import { open } from "../machines.js";
import { Product } from "../pkg/demo.js";
import { TOLERANCE, errorOf } from "./problem.js";
import { medianTime, timeOneRun, timingDuration } from "./timing.js";

/**
 * @import { Problem } from "./problem.js"
 *
 * @typedef {{ multiply: number, withCopy?: number }} Times In milliseconds. JavaScript has nothing to copy back.
 * @typedef {{ error: number, times?: Times }} Measured A wrong product has no times.
 *
 * @typedef {object} Contender
 * @property {boolean} isSoftware
 * @property {(problem: Problem) => Promise<number>} trial Times one multiplication, roughly.
 * @property {(problem: Problem) => Promise<Measured>} measure
 * @property {(run: number) => number} duration How long `measure` takes, if one multiplication takes `run`.
 * @property {() => void} close
 */

/**
 * @param {() => unknown} work
 * @returns {Promise<number>} The better of two runs, since the first one compiles.
 */
async function bestOfTwo(work) {
  return Math.min(await timeOneRun(work), await timeOneRun(work));
}

/**
 * @param {number} error
 * @param {Times} times
 * @returns {Measured}
 */
function judged(error, times) {
  return error <= TOLERANCE ? { error, times } : { error };
}

/**
 * The usual three loops, in the order that suits the cache.
 * @param {{ n: number, a: Float64Array, b: Float64Array, product: Float64Array }} matrices
 */
function multiply({ n, a, b, product }) {
  product.fill(0);
  for (let i = 0; i < n; i++) {
    for (let k = 0; k < n; k++) {
      const factor = a[i * n + k];
      for (let j = 0; j < n; j++) product[i * n + j] += factor * b[k * n + j];
    }
  }
}

/** @returns {Promise<Contender>} */
async function inJavaScript() {
  /** @type {(problem: Problem) => Parameters<typeof multiply>[0]} */
  const widened = ({ n, a, b }) => ({ n, a: new Float64Array(a), b: new Float64Array(b), product: new Float64Array(n * n) });
  return {
    isSoftware: false,
    trial(problem) {
      const matrices = widened(problem);
      return bestOfTwo(() => multiply(matrices));
    },
    async measure(problem) {
      const matrices = widened(problem);
      const times = { multiply: await medianTime(() => multiply(matrices)) };
      return judged(errorOf(problem, matrices.product), times);
    },
    duration: timingDuration,
    close() {},
  };
}

/**
 * @param {"wgpu" | "cpu"} device
 * @param {"tiled kernel" | "library"} method
 * @returns {Promise<Contender>}
 */
async function inKernmill(device, method) {
  const machine = await open(device);

  /**
   * @template T
   * @param {Problem} problem
   * @param {(product: Product) => Promise<T>} use
   * @returns {Promise<T>}
   */
  async function withProduct({ n, a, b }, use) {
    const product = new Product(machine, method === "tiled kernel", n, a, b);
    return use(product).finally(() => product.free());
  }

  return {
    isSoftware: machine.isSoftware(),
    trial: (problem) => withProduct(problem, (product) => bestOfTwo(() => product.run())),
    measure: (problem) =>
      withProduct(problem, async (product) => {
        // This run compiles. The last one is checked too, in case a driver gives up part of the way.
        let answer = await product.read();
        const firstError = errorOf(problem, answer);
        if (!(firstError <= TOLERANCE)) return { error: firstError };
        const times = {
          multiply: await medianTime(() => product.run()),
          withCopy: await medianTime(async () => (answer = await product.read())),
        };
        return judged(Math.max(firstError, errorOf(problem, answer)), times);
      }),
    duration: (run) => run + 2 * timingDuration(run),
    close: () => machine.free(),
  };
}

/** Each of these opens a contender, or fails if its device is not there. */
export const CONTENDERS = {
  javascript: inJavaScript,
  cpu: () => inKernmill("cpu", "library"),
  tiled: () => inKernmill("wgpu", "tiled kernel"),
  library: () => inKernmill("wgpu", "library"),
};
