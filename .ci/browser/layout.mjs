// The page's layout on each screen, after a race has filled it.
import assert from "node:assert/strict";
import { FAST_CLOCK, SIDEWAYS, inTab, patchWorkers, visit } from "./chromium.mjs";
import { race } from "./race.mjs";

/**
 * @import { Page, ViewportSize } from "playwright-core"
 * @import { Check } from "./chromium.mjs"
 */

const MACHINES = [
  { name: "desktop", isPhone: false, viewports: [{ width: 1280, height: 900 }] },
  { name: "phone", isPhone: true, viewports: [{ width: 360, height: 740 }, SIDEWAYS] },
];

/**
 * @param {Page} page
 * @param {ViewportSize} viewport
 */
async function fits(page, { width, height }) {
  await page.setViewportSize({ width, height });
  assert.ok((await page.evaluate(() => document.documentElement.scrollWidth)) <= width, `it is wider than ${width}`);
  for (const part of ["canvas", "#rust", "#wgsl"]) {
    const box = await page.locator(part).boundingBox();
    assert.ok(box && box.height < 0.8 * height, `${part} leaves no room to scroll by, in a height of ${height}`);
  }
}

/**
 * @param {Page} page
 * @param {string} stem The start of each file's path.
 */
async function photograph(page, stem) {
  for (const colorScheme of /** @type {const} */ (["light", "dark"])) {
    await page.emulateMedia({ colorScheme });
    await page.locator('#view[aria-busy="false"]').waitFor();
    await page.screenshot({ path: `${stem}-${colorScheme}.png`, fullPage: true });
  }
}

/**
 * @param {string} [screenshots] A folder for pictures of each screen.
 * @returns {Check[]}
 */
export function layoutChecks(screenshots) {
  return MACHINES.map(({ name, isPhone, viewports }) =>
    inTab(`page: it fits a ${name}`, { isPhone, viewport: viewports[0] }, async (page) => {
      if (!screenshots) await patchWorkers(page, FAST_CLOCK);
      await visit(page);
      const statuses = (await race(page, 70)).map(({ status }) => status.split(":")[0]);
      assert.deepEqual(statuses, ["Correct", "Correct", "Not available", "Not available"]);
      for (const viewport of viewports) {
        await fits(page, viewport);
        if (screenshots) await photograph(page, `${screenshots}/${name}-${viewport.width}`);
      }
    }),
  );
}
