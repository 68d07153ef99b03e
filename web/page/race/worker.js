// Gives contenders their turns, as the page asks for them.

import { reasonOf } from "../machines.js";
import { CONTENDERS } from "./contenders.js";
import { pose } from "./problem.js";
import { estimateRun } from "./timing.js";

/**
 * @import { Contender, Times } from "./contenders.js"
 * @import { Problem } from "./problem.js"
 *
 * @typedef {keyof typeof CONTENDERS} Id
 * @typedef {{ id: Id, n: number, isPatient: boolean }} Turn A patient visitor has agreed to wait however long it takes.
 * @typedef {{ kind: "correct", error: number, times: Times, gflops: number }
 *   | { kind: "wrong", error: number }
 *   | { kind: "skipped", expected: number }
 *   | { kind: "unavailable" | "failed", reason: string }} Outcome
 * @typedef {{ expected: number } | { outcome: Outcome, isSoftware?: boolean }} Report
 *   A turn that goes ahead first says how many milliseconds it expects to take.
 */

/** In milliseconds. A longer turn is skipped, unless the visitor asks for it. */
const LONGEST_TURN = 30_000;

/** @type {Problem | undefined} A worker serves one race, whose contenders all get the same matrices. */
let problem;

/** @type {(report: Report) => void} */
const report = (message) => postMessage(message);

/**
 * @param {Contender} contender
 * @param {Turn} turn
 * @returns {Promise<Outcome>}
 */
async function take(contender, { n, isPatient }) {
  /** @type {(run: number) => boolean} */
  const isTooLong = (run) => !isPatient && contender.duration(run) > LONGEST_TURN;
  const run = await estimateRun(n, isTooLong, (size) => contender.trial(pose(size)));
  const expected = contender.duration(run);
  if (isTooLong(run)) return { kind: "skipped", expected };

  problem ??= pose(n);
  report({ expected });
  const { error, times } = await contender.measure(problem);
  if (!times) return { kind: "wrong", error };
  return { kind: "correct", error, times, gflops: (2 * n ** 3) / times.multiply / 1e6 };
}

/** @param {MessageEvent<Turn>} event */
onmessage = async ({ data: turn }) => {
  /** @type {Contender | undefined} */
  let contender;
  try {
    contender = await CONTENDERS[turn.id]();
    report({ outcome: await take(contender, turn), isSoftware: contender.isSoftware });
  } catch (error) {
    report({ outcome: { kind: contender ? "failed" : "unavailable", reason: reasonOf(error) } });
  } finally {
    contender?.close();
  }
};
