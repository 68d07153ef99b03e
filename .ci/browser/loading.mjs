// How the page starts, and what it says when it cannot.
import assert from "node:assert/strict";
import { inTab, patchWorkers, visit, waitForText } from "./chromium.mjs";

/** @import { Route } from "playwright-core" */

/** Chromium logs each failed download. */
const allowedError = /^Failed to load resource/;

/** @type {{ file: string, answer(route: Route): Promise<void>, message: RegExp }[]} */
const FAILED_DOWNLOADS = [
  { file: "demo_bg.wasm", answer: (route) => route.abort(), message: /WebAssembly module did not load \(Failed to fetch/ },
  { file: "demo_bg.wasm", answer: (route) => route.fulfill({ status: 404 }), message: /module did not load.*404/ },
  { file: "demo_bg.wasm", answer: (route) => route.fulfill({ body: "<p>Log in to the Wi-Fi" }), message: /module did not load/ },
  { file: "demo.js", answer: (route) => route.abort(), message: /could not be downloaded/ },
];

export const LOADING_CHECKS = [
  inTab("page: a failed download is named, and can be tried again", { allowedError }, async (page) => {
    for (const { file, answer, message } of FAILED_DOWNLOADS) {
      await page.unrouteAll();
      await page.route(`**/${file}`, answer);
      await page.goto("/");
      await waitForText(page, "#device", "kernmill could not start");
      assert.match(await page.innerText("#device"), message);
      assert.ok(await page.isDisabled("#start"));
      assert.ok(await page.isHidden("#drawing"));
    }
    await page.unrouteAll();
    await page.click("#reload");
    await waitForText(page, "#device", /Running on the CPU .*simd128.*since.*WebGPU/);
    assert.ok(await page.isEnabled("#start"));
  }),

  inTab("page: a download that never ends gets advice", {}, async (page) => {
    await page.route("**/demo_bg.wasm", () => {});
    await page.goto("/");
    await page.press("#size", "Enter");
    assert.equal(await page.innerText("#race-status"), "");
    await page.locator("#stalled").evaluate((advice) => advice.getAnimations().forEach((delay) => delay.finish()));
    assert.match(await page.innerText("#device"), /Loading kernmill.*check your connection/s);
  }),

  inTab("page: it runs in a browser that has never heard of WebGPU", { hasWebGpu: true }, async (page) => {
    await patchWorkers(page, "delete WorkerNavigator.prototype.gpu;");
    await visit(page);
    assert.match(await page.innerText("#device"), /^Running on the CPU/);
  }),
];
