// Has headless Firefox compile each .wgsl file in a folder. Playwright drives only its own build of Firefox,
// so the page fetches its work from a server here, and posts what it found.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import process from "node:process";
import { json } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";
import { browserShaders, compile, conclude } from "./shaders.mjs";

const PAGE = `<!doctype html><script type="module">
  ${compile}
  async function check() {
    const adapter = await navigator.gpu?.requestAdapter();
    if (!adapter) throw new Error("Firefox found no adapter");
    const device = await adapter.requestDevice();
    const errors = {};
    for (const { name, code } of await (await fetch("/shaders")).json()) errors[name] = await compile(device, code);
    return errors;
  }
  const errors = await check().catch((error) => ({ "the page": [String(error)] }));
  await fetch("/errors", { method: "POST", body: JSON.stringify(errors) });
</script>`;

// Firefox has no subgroups.
const { shaders, skipped } = browserShaders(process.argv[2], /^enable subgroups/m);

const server = createServer(async (request, response) => {
  if (request.url === "/") response.setHeader("content-type", "text/html").end(PAGE);
  else if (request.url === "/shaders") response.end(JSON.stringify(shaders));
  else if (request.url === "/errors") server.emit("checked", await json(request));
  else response.writeHead(404).end();
});
await once(server.listen(0, "127.0.0.1"), "listening");
const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());

const preferences = {
  "dom.webgpu.enabled": true,
  "gfx.webgpu.ignore-blocklist": true,
  // With the server as its proxy, and no DNS, a new profile's requests to Mozilla go nowhere.
  "network.dns.disabled": true,
  "network.proxy.type": 1,
  "network.proxy.failover_direct": false,
  "network.proxy.http": "127.0.0.1",
  "network.proxy.http_port": port,
  "network.proxy.ssl": "127.0.0.1",
  "network.proxy.ssl_port": port,
};
const profile = mkdtempSync(join(tmpdir(), "kernmill-firefox-"));
const lines = Object.entries(preferences).map(([name, value]) => `user_pref("${name}", ${JSON.stringify(value)});\n`);
writeFileSync(join(profile, "user.js"), lines.join(""));

const firefox = spawn("firefox-esr", ["--headless", "--no-remote", "--profile", profile, `http://127.0.0.1:${port}/`], { stdio: "ignore" });
const ended = once(firefox, "exit");
const [errors] = await Promise.race([
  once(server, "checked"),
  ended.then(() => [{ Firefox: ["it ended early"] }]),
  setTimeout(1_200_000, [{ Firefox: ["it took too long"] }]),
]);
firefox.kill();
await ended;
rmSync(profile, { recursive: true, force: true, maxRetries: 5 });
conclude(errors, skipped);
