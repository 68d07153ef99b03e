// Drives headless Chromium through the test suite and through the page, with WebGPU and without.
//
//   node browser.mjs SERVER [suite|page] [SCREENSHOTS]
//
// SERVER is the program of `web/`, which has built its three crates. `CHROMIUM` names the browser, if that is not on PATH.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import process from "node:process";
import { URL } from "node:url";
import { gzipSync } from "node:zlib";
import { chromium } from "playwright-core";

const [server, part, screenshots] = process.argv.slice(2);
const executablePath = process.env.CHROMIUM ?? execFileSync("which", ["chromium"]).toString().trim();
const log = (line) => process.stdout.write(`${line}\n`);

/** Gives `test` a page, and fails if that logs an error or asks for anything from elsewhere. */
async function browse(origin, hasWebGpu, test) {
  const args = ["--disable-quic", hasWebGpu ? "--enable-unsafe-webgpu" : "--disable-features=WebGPU,WebGPUService"];
  const browser = await chromium.launch({ executablePath, args });
  try {
    const [page, errors, lines] = [await browser.newPage({ viewport: { width: 1280, height: 900 } }), [], []];
    page.setDefaultTimeout(240_000);
    page.on("console", (message) => (message.type() === "error" ? errors : lines).push(message.text()));
    page.on("pageerror", (error) => errors.push(error.message));
    page.on("request", (request) => request.url().startsWith(origin) || errors.push(request.url()));
    await test(page, lines);
    assert.deepEqual(errors, []);
  } finally {
    await browser.close();
  }
}

/** An empty page of the origin. */
async function blank(page, origin) {
  await page.route("**/blank", (route) => route.fulfill({ contentType: "text/html", body: '<link rel="icon" href="data:,">' }));
  await page.goto(`${origin}blank`);
}

async function suite(origin, page, lines) {
  async function load() {
    await blank(page, origin);
    return page.evaluate(async () => {
      globalThis.suite = await import("./pkg/suite.js");
      await globalThis.suite.default();
      return globalThis.suite.names();
    });
  }
  const run = ([number, device]) =>
    new Promise((resolve) => {
      globalThis.onPanic = resolve;
      globalThis.setTimeout(resolve, 200_000, "it took too long");
      globalThis.suite.run(number, device).then(resolve, (error) => resolve(String(error)));
    });
  const [names, failures] = [await load(), []];
  for (const device of ["wgpu", "cpu"]) {
    const counts = { passed: 0, skipped: 0 };
    for (const [number, name] of names.entries()) {
      if (!name.includes(process.env.CASE ?? "")) continue;
      const start = Date.now();
      const outcome = await page.evaluate(run, [number, device]);
      if (Date.now() - start > 3000) log(`${device} ${name} took ${Date.now() - start} ms`);
      if (outcome === false) log(`skipped ${name} on ${device}`);
      if (typeof outcome === "boolean") counts[outcome ? "passed" : "skipped"] += 1;
      else (failures.push(name), log(`FAILED ${name} on ${device}: ${outcome}`), await load());
    }
    log(`${device}: ${counts.passed} passed, ${counts.skipped} skipped`);
  }
  assert.deepEqual(failures, []);
  assert.equal(lines.filter((line) => line === "a kernel says 42").length, 2);
}

async function saxpy(origin, page) {
  await blank(page, origin);
  const text = await page.evaluate(() => import("./pkg/saxpy.js").then(async (own) => (await own.default(), own.run())));
  assert.match(text, /^\[2\.0, 4\.0, 6\.0\] on /);
  const read = (path) => readFileSync(new URL(`../${path}`, import.meta.url));
  assert.ok(read("docs/browser.md").includes(read("web/saxpy/src/lib.rs")), "the manual has another program");
  for (const [name, most] of [["saxpy", 500e3], ["demo", 1500e3]]) {
    const bytes = gzipSync(read(`web/page/pkg/${name}_bg.wasm`), { level: 9 }).length;
    log(`${name}: ${bytes} bytes gzipped`);
    assert.ok(bytes <= most);
  }
}

/** Each row's cells, once a race has ended. */
async function race(page, size) {
  await page.fill("#size", size);
  await page.press("#size", "Enter");
  await page.getByText(`Finished ${size} by ${size}`).waitFor();
  return Promise.all((await page.locator("#rows tr").all()).map((row) => row.locator("> *").allTextContents()));
}

async function badSizesAndCancelling(page) {
  for (const [size, message] of [["", /Enter/], ["-3", /1 or more/], ["0", /1 or more/], ["<b>", /whole/], ["2.5", /whole/], ["99999", /at most/]]) {
    await page.fill("#size", size);
    await page.click("#start");
    assert.match(await page.textContent("#size-message"), message);
  }
  await page.fill("#size", "3000");
  await page.click("#start");
  await page.getByText("Running: Plain JavaScript").waitFor();
  await page.keyboard.press("Enter");
  assert.equal(await page.textContent("#race-status"), "Cancelled.");
}

const picture = (page) => page.locator("canvas").evaluate((canvas) => canvas.toDataURL());

async function panAndZoom(page) {
  const showing = (text) => page.locator("#view").getByText(text).waitFor();
  await showing("-0.70000 + 0.00000i at 1×");
  const [home, box] = [await picture(page), page.locator("canvas")];
  const shades = await box.evaluate((canvas) => [0.02, 0.7].map((x) => canvas.getContext("2d").getImageData(x * canvas.width, canvas.height / 2, 1, 1).data.join()));
  assert.ok(shades[0] !== "0,0,0,255" && shades[1] === "0,0,0,255", String(shades));
  for (const key of ["+", "ArrowUp"]) await box.press(key);
  await showing("-0.70000 + 0.15000i at 2×");
  assert.notEqual(await picture(page), home);
  const { x, y, width } = await box.boundingBox();
  await page.mouse.move(x + width / 4, y + 20);
  await page.mouse.down();
  await page.mouse.move(x + width / 2, y + 20);
  await page.mouse.up();
  await showing(/^-1\.07\d+ \+ 0\.15000i/);
  await page.click("#reset");
  await showing("at 1×");
  assert.equal(await picture(page), home);
  assert.match(await page.textContent("#rust"), /pub fn mandelbrot/);
  assert.match(await page.textContent("#wgsl"), /@compute/);
}

async function layouts(page, name) {
  for (const [colorScheme, width] of [["light", 1280], ["dark", 1280], ["light", 360], ["dark", 360]]) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 900 });
    assert.ok(await page.locator("html").evaluate((root) => root.scrollWidth <= root.clientWidth), `it overflows ${width}`);
    if (screenshots) await page.screenshot({ path: `${screenshots}/${name}-${colorScheme}-${width}.png`, fullPage: true });
  }
}

/** Runs `code` in each worker before its own. */
const patchWorkers = (page, code) =>
  page.route("**/machines.js", async (route) => {
    const response = await route.fetch();
    await route.fulfill({ response, body: `${code}\n${await response.text()}` });
  });

async function withWebGpu(origin, page) {
  await saxpy(origin, page);
  await patchWorkers(page, `{ const make = GPUDevice.prototype.createBuffer;
    GPUDevice.prototype.createBuffer = function (about) { return make.call((globalThis.device = this), about); }; }`);
  await page.goto(origin);
  await page.getByText("Running on WebGPU").waitFor();
  await panAndZoom(page);
  await page.workers()[0].evaluate(() => globalThis.device.destroy());
  await page.click("#zoom-in");
  await page.locator("#view").getByText("at 2×").waitFor();
  await page.click("#reset");
  await badSizesAndCancelling(page);
  for (const size of ["1", process.env.SIZE ?? "130"]) {
    const rows = await race(page, size);
    log(rows.map((row) => row.join(" | ")).join("\n"));
    assert.ok(rows.every((row) => row[2] === "Right" && row[3].endsWith(" ms") && Number(row[6]) < 2e-5));
    assert.equal(await page.locator(".bar").count(), 4);
  }
  await layouts(page, "webgpu");

  // A driver that skips its work must not get a time.
  await patchWorkers(page, `{ const pass = GPUComputePassEncoder.prototype, { setPipeline, dispatchWorkgroups } = pass;
    pass.setPipeline = function (own) { setPipeline.call(this, own); this.skips = own.label.includes("matmul"); };
    pass.dispatchWorkgroups = function (...grid) { if (!this.skips) dispatchWorkgroups.apply(this, grid); }; }`);
  assert.deepEqual((await race(page, "40")).slice(2).map((row) => row.slice(2, 6)), Array(2).fill(["Wrong result", "", "", ""]));
  await patchWorkers(page, 'GPUAdapter.prototype.requestDevice = () => Promise.reject(new Error("<img src=x>"));');
  assert.match((await race(page, "41"))[3][2], /^Not available: .*<img src=x>/s);
}

async function withoutWebGpu(origin, page) {
  await page.goto(origin);
  await page.getByText(/Running on the CPU .*simd128.*since.*WebGPU/).waitFor();
  await panAndZoom(page);
  assert.deepEqual((await race(page, "70")).map((row) => row[2].split(":")[0]), ["Right", "Right", "Not available", "Not available"]);
  await layouts(page, "cpu");
  // As in a browser that has never heard of it.
  await patchWorkers(page, "delete WorkerNavigator.prototype.gpu;");
  await page.reload();
  await page.getByText("Running on the CPU").waitFor();
}

const serving = spawn(server, ["serve", "0"], { stdio: ["ignore", "pipe", "inherit"] });
try {
  const [origin] = String(await once(serving.stdout, "data")).match(/http:\S+/);
  if (part !== "page") await browse(origin, true, (page, lines) => suite(origin, page, lines));
  if (part !== "suite") {
    await browse(origin, true, (page) => withWebGpu(origin, page));
    await browse(origin, false, (page) => withoutWebGpu(origin, page));
  }
} finally {
  serving.kill();
}
