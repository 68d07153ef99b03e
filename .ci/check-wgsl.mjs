// Compiles each .wgsl file in a folder with Dawn, the shader compiler in Chromium, which is stricter
// than naga about uniformity and constants.
import process from "node:process";
import { create } from "webgpu";
import { browserShaders, compile, conclude } from "./shaders.mjs";

const gpu = create([]);
const adapter = await gpu.requestAdapter();
// Dawn crashes if these are collected while the device is in use.
Object.assign(globalThis, { gpu, adapter });
if (!adapter) throw new Error("Dawn found no adapter");
const device = await adapter.requestDevice({ requiredFeatures: ["subgroups"] });

const { shaders, skipped } = browserShaders(process.argv[2]);
/** @type {Record<string, string[]>} */
const errors = {};
for (const { name, code } of shaders) errors[name] = await compile(device, code);
conclude(errors, skipped);
