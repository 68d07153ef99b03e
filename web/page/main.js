import { say } from "./dom.js";
import { startMandelbrot } from "./mandelbrot.js";
import { allowRace } from "./race.js";

startMandelbrot(({ description, isSoftware, reason, largest }) => {
  const software = isSoftware ? " It is a software adapter, so its figures are those of the CPU behind it." : "";
  say("device", reason ? `Running on ${description}, since ${reason}.` : `Running on WebGPU: ${description}.${software}`);
  allowRace(largest);
});
