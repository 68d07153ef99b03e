// What the checks of generated WGSL in each browser's compiler share.
import { readFileSync, readdirSync } from "node:fs";
import { join } from "node:path";
import process from "node:process";

/** Browsers have no 64-bit types and no cooperative matrices, so kernmill never gives them these shaders. */
const NATIVE_ONLY = /\b[uif]64\b|\dl[ui]\b|wgpu_cooperative_matrix/;
/** Nor one that nests 120 deep, which it refuses. */
const TOO_DEEP = /^ {240}/m;

/**
 * The shaders in a folder that a browser could be given, and a count of the rest.
 * @param {string} folder
 * @param {RegExp[]} lacking What this browser does not have, though others do.
 */
export function browserShaders(folder, ...lacking) {
  const names = readdirSync(folder).filter((name) => name.endsWith(".wgsl"));
  const all = names.map((name) => ({ name, code: readFileSync(join(folder, name), "utf8") }));
  const shaders = all.filter(({ code }) => ![NATIVE_ONLY, TOO_DEEP, ...lacking].some((pattern) => pattern.test(code)));
  return { shaders, skipped: all.length - shaders.length };
}

/**
 * Its text also runs in a page, so it uses nothing from this module.
 * @param {GPUDevice} device
 * @param {string} code
 * @returns {Promise<string[]>} The compiler's errors.
 */
export async function compile(device, code) {
  device.pushErrorScope("validation");
  const { messages } = await device.createShaderModule({ code }).getCompilationInfo();
  await device.popErrorScope();
  return messages.filter(({ type }) => type === "error").map(({ lineNum, message }) => `${lineNum}: ${message}`);
}

/**
 * Prints the outcome, and ends the process with it.
 * @param {Record<string, string[]>} errors Each shader's, by its name.
 * @param {number} skipped
 */
export function conclude(errors, skipped) {
  const failed = Object.entries(errors).filter(([, own]) => own.length > 0);
  const passed = Object.keys(errors).length - failed.length;
  for (const [name, own] of failed) own.forEach((error) => process.stdout.write(`${name}:${error}\n`));
  process.stdout.write(`wgsl: ${passed} passed, ${failed.length} failed, ${skipped} skipped\n`);
  process.exit(failed.length > 0 || passed === 0 ? 1 : 0);
}
