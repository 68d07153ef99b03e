// Launching Chromium, and opening tabs that note whatever goes wrong in them.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import process from "node:process";
import { chromium } from "playwright-core";

/**
 * @import { Browser, BrowserContext, Page, ViewportSize } from "playwright-core"
 * @typedef {{ name: string, run(chromium: Chromium): Promise<"skipped" | void> }} Check
 * @typedef {{ hasWebGpu?: boolean, isPhone?: boolean, viewport?: ViewportSize, allowedError?: RegExp }} Options
 * @typedef {{ page: Page, lines: string[], errors: string[] }} Tab
 *   `lines` is what it has logged. `errors` also has each request to another site.
 */

/** That of a phone held sideways. It is the default, since a small picture is quick to draw. */
export const SIDEWAYS = { width: 740, height: 360 };

/** A patch for workers that makes the machine seem very slow. Each of the race's timings is then a single run. */
export const FAST_CLOCK = `const now = performance.now.bind(performance);
  performance.now = () => 1e5 * now();`;

const executablePath = process.env.CHROMIUM ?? execFileSync("which", ["chromium"]).toString().trim();

/** A browser with WebGPU and one without, each launched when it is first needed. It serves one check at a time. */
export class Chromium {
  /** @type {Map<boolean, Browser>} */
  #browsers = new Map();
  /** @type {Map<string, BrowserContext>} Tabs share a window where they can, since one takes over a second to open. */
  #windows = new Map();

  /** @param {string} origin Where `web/page` is served. */
  constructor(origin) {
    this.origin = origin;
  }

  /**
   * @param {boolean} hasWebGpu
   * @returns {Promise<Browser>}
   */
  async #browser(hasWebGpu) {
    const args = ["--disable-quic", hasWebGpu ? "--enable-unsafe-webgpu" : "--disable-features=WebGPU,WebGPUService"];
    const browser = this.#browsers.get(hasWebGpu) ?? (await chromium.launch({ executablePath, args }));
    this.#browsers.set(hasWebGpu, browser);
    return browser;
  }

  /**
   * @param {boolean} hasWebGpu
   * @param {boolean} isPhone
   * @returns {Promise<BrowserContext>}
   */
  async #window(hasWebGpu, isPhone) {
    const key = JSON.stringify({ hasWebGpu, isPhone });
    const kept = this.#windows.get(key);
    if (kept) return kept;
    const browser = await this.#browser(hasWebGpu);
    const window = await browser.newContext({ baseURL: this.origin, isMobile: isPhone, hasTouch: isPhone });
    // This tab keeps the window open between checks.
    await window.newPage();
    this.#windows.set(key, window);
    return window;
  }

  /**
   * @param {Options} options
   * @returns {Promise<Tab>} One that has loaded nothing yet.
   */
  async openTab({ hasWebGpu = false, isPhone = false, viewport = SIDEWAYS }) {
    const page = await (await this.#window(hasWebGpu, isPhone)).newPage();
    await page.setViewportSize(viewport);
    /** @type {Tab} */
    const tab = { page, lines: [], errors: [] };
    page.setDefaultTimeout(120_000);
    page.on("console", (message) => (message.type() === "error" ? tab.errors : tab.lines).push(message.text()));
    page.on("pageerror", (error) => tab.errors.push(error.message));
    page.on("request", (request) => request.url().startsWith(this.origin) || tab.errors.push(request.url()));
    return tab;
  }

  async close() {
    for (const browser of this.#browsers.values()) await browser.close();
  }
}

/**
 * A check in a tab of its own, which also fails if that logs an error or asks another site for anything.
 * @param {string} name
 * @param {Options} options
 * @param {(page: Page, lines: string[]) => Promise<void>} test
 * @returns {Check}
 */
export function inTab(name, options, test) {
  return {
    name,
    async run(chromium) {
      const { page, lines, errors } = await chromium.openTab(options);
      try {
        await test(page, lines);
        assert.deepEqual(errors.filter((error) => !options.allowedError?.test(error)), []);
      } finally {
        await page.close();
      }
    },
  };
}

/**
 * Goes to an empty page of the origin.
 * @param {Page} page
 */
export async function visitBlank(page) {
  await page.route("**/blank", (route) => route.fulfill({ contentType: "text/html", body: '<link rel="icon" href="data:,">' }));
  await page.goto("/blank");
}

/**
 * Goes to the page, and waits until it has opened a device.
 * @param {Page} page
 */
export async function visit(page) {
  await page.goto("/");
  await waitForText(page, "#device", "Running on");
}

/**
 * @param {Page} page
 * @param {string} selector
 * @param {string | RegExp} hasText
 */
export async function waitForText(page, selector, hasText) {
  await page.locator(selector, { hasText }).waitFor();
}

/**
 * From now on, runs these scripts in each new worker before the worker's own. They replace any earlier patches.
 * @param {Page} page
 * @param {string[]} scripts
 */
export async function patchWorkers(page, ...scripts) {
  const code = scripts.map((script) => `{ ${script} }\n`).join("");
  await page.route("**/machines.js", async (route) => {
    const response = await route.fetch();
    await route.fulfill({ response, body: code + (await response.text()) });
  });
}
