// The matrices to multiply, and how far a product is from the right one.

/**
 * @typedef {{ n: number, a: Float32Array, b: Float32Array, known: Map<number, number> }} Problem
 *   `known` has some entries of the product, worked out in `f64`, by their places.
 */

/** A sum of 8192 terms in f32 is off by a tenth of this. */
export const TOLERANCE = 2e-5;

/**
 * @param {number} n
 * @returns {Float32Array} Uniform from -1 to 1.
 */
function randomMatrix(n) {
  const matrix = new Float32Array(n * n);
  for (let place = 0; place < matrix.length; place++) matrix[place] = 2 * Math.random() - 1;
  return matrix;
}

/**
 * @param {number} n
 * @returns {number[]} Rows or columns to check: the two edges, where kernels tend to go wrong, and random others.
 */
function linesToCheck(n) {
  return [0, n - 1, ...Array.from({ length: 14 }, () => Math.floor(n * Math.random()))];
}

/**
 * @param {number} n
 * @returns {Problem}
 */
export function pose(n) {
  const a = randomMatrix(n);
  const b = randomMatrix(n);
  const known = new Map();
  const columns = linesToCheck(n);
  for (const row of linesToCheck(n)) {
    for (const column of columns) {
      let sum = 0;
      for (let k = 0; k < n; k++) sum += a[row * n + k] * b[k * n + column];
      known.set(row * n + column, sum);
    }
  }
  return { n, a, b, known };
}

/**
 * @param {Problem} problem
 * @param {ArrayLike<number>} product
 * @returns {number} The norm of its difference from the known entries, over their norm.
 */
export function errorOf({ known }, product) {
  const differences = Array.from(known, ([place, exact]) => product[place] - exact);
  return Math.hypot(...differences) / Math.hypot(...known.values());
}
