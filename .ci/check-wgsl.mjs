// Compiles each .wgsl file in a folder with Dawn, the shader compiler in Chromium, which is stricter
// than naga about uniformity and constants.
import { readFileSync, readdirSync } from "node:fs";
import { join } from "node:path";
import process from "node:process";
import { create } from "webgpu";

/** Browsers have no 64-bit types and no cooperative matrices, so kernmill never gives them these shaders. */
const NATIVE_ONLY = /\b[uif]64\b|\dl[ui]\b|wgpu_cooperative_matrix/;
/** Nor one that nests 120 deep, which it refuses. */
const TOO_DEEP = /^ {240}/m;

/**
 * @param {GPUDevice} device
 * @param {string} code
 * @returns {Promise<string[]>} The compiler's errors.
 */
async function compile(device, code) {
  device.pushErrorScope("validation");
  const { messages } = await device.createShaderModule({ code }).getCompilationInfo();
  await device.popErrorScope();
  return messages.filter(({ type }) => type === "error").map(({ lineNum, message }) => `${lineNum}: ${message}`);
}

const folder = process.argv[2];
const gpu = create([]);
const adapter = await gpu.requestAdapter();
// Dawn crashes if these are collected while the device is in use.
Object.assign(globalThis, { gpu, adapter });
if (!adapter) throw new Error("Dawn found no adapter");
const device = await adapter.requestDevice({ requiredFeatures: ["subgroups"] });

const counts = { passed: 0, failed: 0, skipped: 0 };
for (const name of readdirSync(folder).filter((name) => name.endsWith(".wgsl"))) {
  const code = readFileSync(join(folder, name), "utf8");
  if (NATIVE_ONLY.test(code) || TOO_DEEP.test(code)) {
    counts.skipped += 1;
    continue;
  }
  const errors = await compile(device, code);
  for (const error of errors) process.stdout.write(`${name}:${error}\n`);
  counts[errors.length > 0 ? "failed" : "passed"] += 1;
}
process.stdout.write(`wgsl: ${counts.passed} passed, ${counts.failed} failed, ${counts.skipped} skipped\n`);
process.exit(counts.failed > 0 || counts.passed === 0 ? 1 : 0);
