// The program in docs/browser.md, and the sizes of the modules.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { inTab, visitBlank } from "./chromium.mjs";

/** @import { Check } from "./chromium.mjs" */

const MOST_GZIPPED_BYTES = { saxpy: 500e3, demo: 1500e3 };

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
  {
    name: "manual: the modules are small",
    async run() {
      for (const [name, most] of Object.entries(MOST_GZIPPED_BYTES)) {
        const bytes = gzipSync(read(`web/page/pkg/${name}_bg.wasm`), { level: 9 }).length;
        console.log(`${name}: ${bytes} bytes gzipped`);
        assert.ok(bytes <= most, `${name} is over ${most} bytes`);
      }
    },
  },
];
