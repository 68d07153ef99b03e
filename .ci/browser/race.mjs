// The matmul race.
import assert from "node:assert/strict";
import { FAST_CLOCK, inTab, patchWorkers, visit, waitForText } from "./chromium.mjs";

/**
 * @import { Page } from "playwright-core"
 * @typedef {{ name: string, status: string, multiply: string, withCopy: string, speed: string, error: string }} Row
 */

/** Once a turn has said how long it expects to take, it never ends. */
const STALL_TIMINGS = `const post = postMessage;
  globalThis.postMessage = (report) => {
    post(report);
    if ("expected" in report) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
  };`;

/** Logs the number of entries in each product that JavaScript works out. */
const LOG_PRODUCTS = `const { fill } = Float64Array.prototype;
  Float64Array.prototype.fill = function (value) {
    console.log("entries: " + this.length);
    return fill.call(this, value);
  };`;

/** A driver that says that it has multiplied, and has not. It runs an empty shader, which is also quick to compile. */
const SKIP_PRODUCTS = `const { createComputePipeline } = GPUDevice.prototype;
  GPUDevice.prototype.createComputePipeline = function (about) {
    const module = this.createShaderModule({ code: "@compute @workgroup_size(1) fn main() {}" });
    return createComputePipeline.call(this, about.label.includes("matmul") ? { ...about, compute: { module } } : about);
  };`;

/**
 * @param {Page} page
 * @returns {Promise<Row[]>}
 */
async function readRows(page) {
  const rows = await page.locator("#rows tr").all();
  const cells = await Promise.all(rows.map((row) => row.locator("> *").allInnerTexts()));
  return cells.map(([name, status, multiply, withCopy, speed, error]) => ({ name, status, multiply, withCopy, speed, error }));
}

/**
 * @param {Page} page
 * @param {number} size
 * @returns {Promise<Row[]>} Once it has ended.
 */
export async function race(page, size) {
  await page.fill("#size", String(size));
  await page.press("#size", "Enter");
  await waitForText(page, "#race-status", `Finished ${size} by ${size}.`);
  return readRows(page);
}

/**
 * @param {Page} page
 * @param {number} size
 */
async function allAreCorrect(page, size) {
  for (const { status, multiply, speed, error } of await race(page, size)) {
    assert.equal(status, "Correct");
    assert.ok(Number(error) < 2e-5);
    const [milliseconds, gflops] = [multiply, speed].map((text) => parseFloat(text.replaceAll(",", "")));
    const operations = gflops * 1e6 * milliseconds;
    assert.ok(Math.abs(operations / (2 * size ** 3) - 1) < 0.02, `${speed} GFLOP/s does not match ${multiply}`);
  }
  assert.equal(await page.locator(".bar").count(), 4);
  assert.match(await page.innerText("#race-status"), / won/);
}

/** @param {Page} page */
async function waitUntilTheBarMoves(page) {
  const bar = await page.evaluateHandle(() => /** @type {HTMLProgressElement} */ (document.getElementById("progress")));
  const from = await bar.evaluate(({ value }) => value);
  await page.waitForFunction(({ bar, from }) => bar.value > from, { bar, from });
}

export const RACE_CHECKS = [
  inTab("page: all four contenders are correct, and a bad driver gets no time", { hasWebGpu: true }, async (page) => {
    await visit(page);
    assert.match(await page.innerText("#device"), /^Running on WebGPU/);
    await allAreCorrect(page, 130);
    await patchWorkers(page, FAST_CLOCK);
    await allAreCorrect(page, 1);

    await patchWorkers(page, FAST_CLOCK, SKIP_PRODUCTS);
    for (const { status, multiply, withCopy, speed } of (await race(page, 40)).slice(2)) {
      assert.deepEqual([status, multiply, withCopy, speed], ["Wrong answer", "", "", ""]);
    }
    await patchWorkers(page, FAST_CLOCK, 'GPUAdapter.prototype.requestDevice = () => Promise.reject(new Error("<img src=x>"));');
    assert.match((await race(page, 41))[3].status, /^Not available: .*<img src=x>/s);
  }),

  inTab("page: a long turn is skipped with a warning, and can be run anyway", {}, async (page, lines) => {
    await patchWorkers(page, FAST_CLOCK, LOG_PRODUCTS);
    await visit(page);
    const [javascript, cpu, ...onWebGpu] = await race(page, 8192);
    assert.match(javascript.status, /^Skipped: it would take about \d+\sdays/);
    assert.match(cpu.status, /^Skipped/);
    for (const { status } of onWebGpu) assert.match(status, /^Not available: .*WebGPU/);

    await race(page, 400);
    for (const number of [1, 2]) {
      await page.locator(`#rows tr:nth-child(${number}) button`).press("Enter");
      await waitForText(page, `#rows tr:nth-child(${number})`, "Correct");
    }
    const [plain, kernmill] = await readRows(page);
    assert.deepEqual([plain.status, plain.withCopy], ["Correct", "No copy needed"]);
    assert.match(kernmill.withCopy, /\d\sms$/);
    assert.equal(lines.filter((line) => line === `entries: ${400 * 400}`).length, 1, "JavaScript ran more than once");
  }),

  inTab("page: a race shows that it is running, and only Cancel ends it", { allowedError: /^Failed to load/ }, async (page) => {
    await patchWorkers(page, STALL_TIMINGS);
    await visit(page);
    await page.fill("#size", "256");
    for (const control of ["#start", "#size"]) {
      await page.press(control, "Enter");
      await page.keyboard.press("Enter");
      await waitForText(page, "#rows tr:first-child", /Running: (about \d+\sseconds? left|slower than expected)/);
      await waitUntilTheBarMoves(page);
      await waitUntilTheBarMoves(page);
      assert.equal(await page.innerText("#race-status"), "Running 1 of 4: Plain JavaScript");
      assert.equal((await readRows(page))[1].status, "Waiting for its turn");

      await page.press("#cancel", "Enter");
      await page.keyboard.press("Enter");
      assert.equal(await page.innerText("#race-status"), "Cancelled.");
      assert.deepEqual((await readRows(page)).map(({ status }) => status), Array(4).fill("Not run"));
    }

    await page.route("**/race/worker.js", (route) => route.abort());
    await page.click("#start");
    await waitForText(page, "#race-status", /The race failed: .* could not be downloaded/);
  }),

  inTab("page: a bad size is refused with the rule", {}, async (page) => {
    await visit(page);
    const rules = { "": /Enter/, "-3": /1 or more/, 0: /1 or more/, "<b>": /whole/, 2.5: /whole/, 99999: /at most/ };
    for (const [size, rule] of Object.entries(rules)) {
      await page.fill("#size", size);
      await page.click("#start");
      assert.match(await page.innerText("#size-message"), rule);
    }
    await page.fill("#size", "8");
    assert.equal(await page.innerText("#size-message"), "");
  }),
];
