// Drives headless Chromium through the test suite and through the page, with WebGPU and without.
//
//   node browser.mjs SERVER [FILTER] [SCREENSHOTS]
//
// SERVER is the program of `web/`, which has built its three crates. Only the checks whose names contain FILTER are run,
// such as `page`, `suite`, `on wgpu` or a case's name. Pictures of the page go to the folder SCREENSHOTS. `CHROMIUM` names
// the browser, if that is not on PATH.
//
// With no FILTER it runs a third of the slow checks, which are those of the page and those on WebGPU, and counts the rest as
// skipped. `KERNMILL_FULL_SWEEPS` asks for them all.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { availableParallelism } from "node:os";
import process from "node:process";
import { Chromium } from "./browser/chromium.mjs";
import { layoutChecks } from "./browser/layout.mjs";
import { LOADING_CHECKS } from "./browser/loading.mjs";
import { MANDELBROT_CHECKS } from "./browser/mandelbrot.mjs";
import { MANUAL_CHECKS } from "./browser/manual.mjs";
import { RACE_CHECKS } from "./browser/race.mjs";
import { suiteChecks } from "./browser/suite.mjs";

/** @import { Check } from "./browser/chromium.mjs" */

/** Most of the time goes to compiling shaders, which a browser does on one thread. So several share the checks. */
const BROWSERS = Math.min(availableParallelism(), 4);
/** A check that takes more milliseconds than this is printed. */
const SLOW = 3000;

const [server, filter = "", screenshots] = process.argv.slice(2);
const counts = { passed: 0, skipped: 0, failed: 0 };

/**
 * Takes checks from the queue until it is empty.
 * @param {Chromium} chromium
 * @param {Check[]} queue
 */
async function work(chromium, queue) {
  for (let check = queue.shift(); check; check = queue.shift()) {
    const start = Date.now();
    try {
      const isSkipped = (await check.run(chromium)) === "skipped";
      if (isSkipped) console.log(`skipped ${check.name}`);
      counts[isSkipped ? "skipped" : "passed"] += 1;
    } catch (error) {
      console.log(`FAILED ${check.name}:`, error);
      counts.failed += 1;
    }
    if (Date.now() - start > SLOW) console.log(`${check.name} took ${Date.now() - start} ms`);
  }
}

const serving = spawn(server, ["serve", "0"], { stdio: ["ignore", "pipe", "inherit"] });
const origin = String(await once(serving.stdout, "data")).replace(/^open |\s+$/g, "");
const browsers = Array.from({ length: BROWSERS }, () => new Chromium(origin));
try {
  const page = [...RACE_CHECKS, ...MANDELBROT_CHECKS, ...LOADING_CHECKS, ...layoutChecks(screenshots)];
  const checks = [...(await suiteChecks(browsers[0])), ...page];
  const isSampled = filter === "" && !process.env.KERNMILL_FULL_SWEEPS;
  const sample = checks.filter(({ name }, k) => !isSampled || name.endsWith(" on cpu") || k % 3 === 0);
  counts.skipped += checks.length - sample.length;
  const queue = [...sample, ...MANUAL_CHECKS].filter(({ name }) => name.includes(filter));
  await Promise.all(browsers.map((chromium) => work(chromium, queue)));
} finally {
  await Promise.all(browsers.map((chromium) => chromium.close()));
  serving.kill();
}
console.log(`Chromium: ${counts.passed} passed, ${counts.skipped} skipped, ${counts.failed} failed`);
process.exitCode = counts.failed > 0 || counts.passed === 0 ? 1 : 0;
