// The library's tests, which `web/suite` has compiled to WebAssembly, on WebGPU and on the CPU.
import assert from "node:assert/strict";
import { visitBlank } from "./chromium.mjs";

/**
 * @import { JSHandle } from "playwright-core"
 * @import { Check, Chromium, Tab } from "./chromium.mjs"
 * @typedef {{ names(): string[], run(number: number, device: string): Promise<boolean> }} Module
 * @typedef {Tab & { module: JSHandle<Module> }} Loaded
 */

/** @type {Map<Chromium, Loaded>} The module is large, so each browser keeps one tab for all of its cases. */
const tabs = new Map();

/**
 * @param {Chromium} chromium
 * @returns {Promise<Loaded>}
 */
async function load(chromium) {
  const kept = tabs.get(chromium);
  if (kept) return kept;
  const tab = await chromium.openTab({ hasWebGpu: true });
  await visitBlank(tab.page);
  const module = await tab.page.evaluateHandle(async (path) => {
    const bindings = await import(path);
    await bindings.default();
    return /** @type {Module} */ (bindings);
  }, "/pkg/suite.js");
  const loaded = { ...tab, module };
  tabs.set(chromium, loaded);
  return loaded;
}

/**
 * This runs in the browser.
 * @param {Module} module
 * @param {{ number: number, device: string }} wanted
 * @returns {Promise<boolean | string>} Whether the case applies to the device, or why it failed.
 */
function runCase(module, { number, device }) {
  return new Promise((resolve) => {
    Object.assign(globalThis, { onPanic: resolve });
    setTimeout(resolve, 200_000, "it took too long");
    module.run(number, device).then(resolve, (error) => resolve(String(error)));
  });
}

/**
 * @param {string} name
 * @param {number} number
 * @param {string} device
 * @returns {Check}
 */
function caseCheck(name, number, device) {
  return {
    name: `suite: ${name} on ${device}`,
    async run(chromium) {
      const { page, module, lines, errors } = await load(chromium);
      const outcome = await module.evaluate(runCase, { number, device });
      if (typeof outcome === "string") {
        // After a panic the module cannot be used again.
        tabs.delete(chromium);
        await page.close();
        assert.fail(outcome);
      }
      // An optimiser says so when it skips a step.
      const skipsAStep = name.endsWith("a_fault_skips_the_step");
      const isExpected = (/** @type {string} */ line) => skipsAStep && line.includes("was skipped");
      const unexpected = errors.splice(0).filter((line) => !isExpected(line));
      assert.deepEqual(unexpected, []);
      const greetings = lines.splice(0).filter((line) => line === "a kernel says 42");
      assert.equal(greetings.length, name.endsWith("a_kernel_prints_to_the_console") ? 1 : 0);
      return outcome ? undefined : "skipped";
    },
  };
}

/**
 * @param {Chromium} chromium Asked for the cases' names.
 * @returns {Promise<Check[]>}
 */
export async function suiteChecks(chromium) {
  const names = await (await load(chromium)).module.evaluate((module) => module.names());
  assert.ok(names.some((name) => name.endsWith("a_kernel_prints_to_the_console")), "no case prints to the console");
  return ["wgpu", "cpu"].flatMap((device) => names.map((name, number) => caseCheck(name, number, device)));
}
