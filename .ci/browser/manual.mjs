// The program in docs/browser.md.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { inTab, visitBlank } from "./chromium.mjs";

/** @import { Check } from "./chromium.mjs" */

/** @type {(path: string) => Buffer} */
const read = (path) => readFileSync(new URL(`../../${path}`, import.meta.url));

/** @type {Check[]} */
export const MANUAL_CHECKS = [
  inTab("manual: its program runs", { hasWebGpu: true }, async (page) => {
    assert.ok(read("docs/browser.md").includes(read("web/saxpy/src/lib.rs")), "the manual has another program");
    await visitBlank(page);
    const text = await page.evaluate(async (path) => {
      const saxpy = await import(path);
      await saxpy.default();
      return saxpy.run();
    }, "/pkg/saxpy.js");
    assert.match(text, /^\[2\.0, 4\.0, 6\.0\] on /);
  }),
  inTab("manual: a shader that the browser rejects is an error on its line of Rust", { hasWebGpu: true }, async (page) => {
    await visitBlank(page);
    const text = await page.evaluate(async (path) => {
      // `Device::best` would pass over a software adapter.
      Object.defineProperty(GPUAdapterInfo.prototype, "isFallbackAdapter", { value: false });
      const { createShaderModule } = GPUDevice.prototype;
      GPUDevice.prototype.createShaderModule = function (/** @type {GPUShaderModuleDescriptor} */ about) {
        return createShaderModule.call(this, { ...about, code: about.code.replace(/^( +m1\[.*) = /m, "$1 = no_such_name + ") });
      };
      const saxpy = await import(path);
      await saxpy.default();
      return saxpy.run().catch(String);
    }, "/pkg/saxpy.js");
    assert.match(text, /^.*kernel `saxpy`.*rejected.*no_such_name.*\n {2}--> .*lib\.rs:7:\d+$/);
  }),
];
