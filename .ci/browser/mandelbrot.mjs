// The Mandelbrot set, under the keyboard, the mouse and fingers.
import assert from "node:assert/strict";
import { FAST_CLOCK, inTab, patchWorkers, visit, waitForText } from "./chromium.mjs";

/**
 * @import { Page } from "playwright-core"
 * @typedef {{ re: number, im: number, zoom: number }} View
 * @typedef {{ x: number, y: number }} Point On the canvas, as shares of its side from the top left corner.
 */

/** It is 3 wide. */
const HOME = { re: -0.7, im: 0, zoom: 1 };

const EXPOSE_THE_DEVICE = `const { createBuffer } = GPUDevice.prototype;
  GPUDevice.prototype.createBuffer = function (about) {
    globalThis.device = this;
    return createBuffer.call(this, about);
  };`;

/** Logs the width of each frame, and finishes none while `globalThis.held` is pending. */
const HOLD_FRAMES = `const create = createImageBitmap;
  globalThis.createImageBitmap = async (image) => {
    console.log(image.width);
    await globalThis.held;
    return create(image);
  };`;

/**
 * Waits until nothing is being drawn, and checks the caption. Pointers are only exact to a pixel.
 * @param {Page} page
 * @param {View} expected
 */
async function expectView(page, expected) {
  // Input reaches the page with its next frame.
  await page.evaluate(() => new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve))));
  const caption = await page.innerText('#view[aria-busy="false"]');
  const [re, im, zoom] = Array.from(caption.replaceAll("−", "-").replaceAll(" ", "").matchAll(/-?[\d.]+/g), Number);
  const isNear = Math.hypot(re - expected.re, im - expected.im) < 0.02 && Math.abs(zoom / expected.zoom - 1) < 0.02;
  assert.ok(isNear, `"${caption}" should be ${JSON.stringify(expected)}`);
}

/**
 * @param {Page} page
 * @returns {Promise<(point: Point) => Point>} From the canvas to the window's pixels.
 */
async function scrollToCanvas(page) {
  const box = await page.locator("canvas").evaluate((canvas) => {
    canvas.scrollIntoView({ block: "center" });
    return canvas.getBoundingClientRect().toJSON();
  });
  return ({ x, y }) => ({ x: box.x + x * box.width, y: box.y + y * box.height });
}

/**
 * Puts fingers down, slides them together and lifts them, as a touch screen reports it.
 * @param {Page} page
 * @param {{ from: Point, to: Point }[]} fingers
 */
async function slide(page, fingers) {
  const STEPS = 5;
  const inWindow = await scrollToCanvas(page);
  const session = await page.context().newCDPSession(page);
  for (let step = 0; step <= STEPS; step++) {
    /** @type {(from: number, to: number) => number} */
    const between = (from, to) => from + ((to - from) * step) / STEPS;
    const touchPoints = fingers.map(({ from, to }, id) => ({ id, ...inWindow({ x: between(from.x, to.x), y: between(from.y, to.y) }) }));
    await session.send("Input.dispatchTouchEvent", { type: step === 0 ? "touchStart" : "touchMove", touchPoints });
  }
  await session.send("Input.dispatchTouchEvent", { type: "touchEnd", touchPoints: [] });
}

/** @type {(page: Page) => Promise<string>} */
const pictureOf = (page) => page.locator("canvas").evaluate((/** @type {HTMLCanvasElement} */ canvas) => canvas.toDataURL());

/** @type {(page: Page) => Promise<number>} */
const scrollOf = (page) => page.evaluate(() => scrollY);

/** @param {Page} page */
async function drawsAndFollowsKeysAndDrags(page) {
  await expectView(page, HOME);
  assert.match(await page.innerText("#rust"), /pub fn mandelbrot/);
  assert.match(await page.innerText("#wgsl"), /@compute/);
  const home = await pictureOf(page);
  // On the real axis, -2.14 is outside the set and -0.1 is inside.
  const [outside, inside] = await page.locator("canvas").evaluate((/** @type {HTMLCanvasElement} */ canvas) =>
    [0.02, 0.7].map((x) => canvas.getContext("2d")?.getImageData(x * canvas.width, canvas.height / 2, 1, 1).data.join()),
  );
  assert.notEqual(outside, inside);
  assert.equal(inside, "0,0,0,255");

  for (const key of ["+", "ArrowUp"]) await page.press("canvas", key);
  await expectView(page, { re: -0.7, im: 0.15, zoom: 2 });
  assert.notEqual(await pictureOf(page), home);

  const inWindow = await scrollToCanvas(page);
  const from = inWindow({ x: 0.25, y: 0.5 });
  const to = inWindow({ x: 0.5, y: 0.5 });
  for (const button of /** @type {const} */ (["left", "right"])) {
    await page.mouse.move(from.x, from.y);
    await page.mouse.down({ button });
    await page.mouse.move(to.x, to.y);
    await page.mouse.up({ button });
    await expectView(page, { re: -1.075, im: 0.15, zoom: 2 });
  }

  await page.click("#reset");
  await expectView(page, HOME);
  assert.equal(await pictureOf(page), home);
}

/** @param {Page} page */
async function followsTheWheel(page) {
  await expectView(page, HOME);
  const inWindow = await scrollToCanvas(page);
  const before = await scrollOf(page);
  const centre = inWindow({ x: 0.5, y: 0.5 });
  await page.mouse.move(centre.x, centre.y);
  await page.mouse.wheel(0, -20);
  await page.waitForFunction((before) => scrollY === before - 20, before);
  await expectView(page, HOME);

  // The pointer is at 0.05 + 0i, which must stay under it.
  await scrollToCanvas(page);
  const pointer = inWindow({ x: 0.75, y: 0.5 });
  await page.mouse.click(pointer.x, pointer.y);
  await page.mouse.wheel(0, -300);
  await expectView(page, { re: -0.325, im: 0, zoom: 2 });
  for (let tenth = 0; tenth < 10; tenth++) await page.mouse.wheel(0, 30);
  await expectView(page, HOME);
  await page.mouse.wheel(pointer.x - centre.x, 0);
  await expectView(page, { re: 0.05, im: 0, zoom: 1 });

  // A trackpad's pinch needs no focus.
  await page.keyboard.press("Escape");
  await page.keyboard.down("Control");
  await page.mouse.wheel(0, -70);
  await page.keyboard.up("Control");
  await expectView(page, { re: 0.425, im: 0, zoom: 2 });
  await page.mouse.dblclick(pointer.x, pointer.y);
  await expectView(page, { re: 0.6125, im: 0, zoom: 4 });
  assert.equal(await scrollOf(page), before);

  await page.mouse.wheel(0, -9000);
  await waitForText(page, "#view", "the most that 32-bit floats allow");
  assert.ok(await page.isDisabled("#zoom-in"));
}

/** @param {Page} page */
async function followsFingers(page) {
  await expectView(page, HOME);
  await scrollToCanvas(page);
  const before = await scrollOf(page);
  await slide(page, [
    { from: { x: 0.5, y: 0.3 }, to: { x: 0.5, y: 0.1 } },
    { from: { x: 0.5, y: 0.7 }, to: { x: 0.5, y: 0.9 } },
  ]);
  await expectView(page, { ...HOME, zoom: 2 });
  await slide(page, [
    { from: { x: 0.3, y: 0.3 }, to: { x: 0.3, y: 0.7 } },
    { from: { x: 0.7, y: 0.3 }, to: { x: 0.7, y: 0.7 } },
  ]);
  await expectView(page, { re: -0.7, im: 0.6, zoom: 2 });
  assert.equal(await scrollOf(page), before);

  await slide(page, [{ from: { x: 0.5, y: 0.9 }, to: { x: 0.5, y: 0.1 } }]);
  await page.waitForFunction((before) => scrollY > before, before);
  await expectView(page, { re: -0.7, im: 0.6, zoom: 2 });
}

export const MANDELBROT_CHECKS = [
  inTab("page: the set is drawn on WebGPU, even after the device is lost", { hasWebGpu: true }, async (page) => {
    await patchWorkers(page, EXPOSE_THE_DEVICE);
    await visit(page);
    await drawsAndFollowsKeysAndDrags(page);
    await page.workers()[0].evaluate("device.destroy()");
    await page.click("#zoom-in");
    await expectView(page, { ...HOME, zoom: 2 });
  }),

  inTab("page: the set is drawn on the CPU, with a sign and a draft while that is slow", {}, async (page, lines) => {
    await patchWorkers(page, FAST_CLOCK, HOLD_FRAMES);
    await visit(page);
    await drawsAndFollowsKeysAndDrags(page);
    assert.ok(await page.isHidden("#drawing"));

    const [worker] = page.workers();
    const home = await pictureOf(page);
    await worker.evaluate("void (globalThis.held = new Promise((resolve) => (globalThis.release = resolve)))");
    await page.click("#zoom-in");
    await waitForText(page, "#drawing", "Drawing");
    assert.notEqual(await pictureOf(page), home, "the last frame should be stretched meanwhile");
    await worker.evaluate("release()");
    await expectView(page, { ...HOME, zoom: 2 });
    assert.ok(await page.isHidden("#drawing"));
    const [draft, full] = lines.slice(-2).map(Number);
    assert.ok(draft < full && full === Number(lines[0]), `the frames' widths were ${lines}`);
  }),

  inTab("page: the wheel zooms by its size and direction", {}, async (page) => {
    await visit(page);
    await followsTheWheel(page);
  }),

  inTab("page: on a sideways phone two fingers zoom, and one scrolls", { isPhone: true }, async (page) => {
    await visit(page);
    assert.match(await page.innerText("#help"), /^Use two fingers/);
    await followsFingers(page);
  }),
];
