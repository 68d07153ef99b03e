// The race's form, table and chart. A worker runs it, and cancelling ends that worker.

import { find, make, say, start } from "./dom.js";

/** @import { Outcome, Report } from "./race-worker.js" */

/** In the worker's order. */
const CONTENDERS = [
  { name: "Plain JavaScript", precision: "f64" },
  { name: "kernmill on the CPU", precision: "f32" },
  { name: "16×16 tiled kernel on WebGPU", precision: "f32" },
  { name: "kernmill’s matmul on WebGPU", precision: "f32" },
];
/** Beyond this the matrices would not fit in WebAssembly's memory. */
const LARGEST = 8192;

const [size, progress] = [find("size", HTMLInputElement), find("progress", HTMLProgressElement)];
const [startButton, cancelButton] = [find("start", HTMLButtonElement), find("cancel", HTMLButtonElement)];
const labels = Array.from(document.querySelectorAll("thead th"), (heading) => heading.textContent ?? "");
let largest = LARGEST;
/** @type {Worker | undefined} */
let worker;
/** @type {Outcome[]} */
let outcomes = [];

/**
 * @param {number} value
 * @returns {string}
 */
function brief(value) {
  return value.toLocaleString("en", { maximumSignificantDigits: 3, minimumSignificantDigits: 3 });
}

/** @param {string} otherwise The state of those with no outcome. */
function render(otherwise) {
  const fastest = Math.max(...outcomes.map(({ timing }) => timing?.gflops ?? 0));
  const [rows, bars] = [find("rows", HTMLElement), find("bars", HTMLElement)];
  [rows, bars].forEach((part) => part.replaceChildren());
  CONTENDERS.forEach(({ name, precision }, number) => {
    const { state, isSoftware, timing, error } = outcomes[number] ?? { state: otherwise };
    const label = isSoftware ? `${name} (software adapter)` : name;
    const times = timing ? [`${brief(timing.withRead)} ms`, `${brief(timing.without)} ms`, brief(timing.gflops)] : ["", "", ""];
    const cells = [precision, state, ...times, error === 0 ? "0" : (error?.toExponential(1) ?? "")].map((text) => make("td", text));
    cells.forEach((cell, column) => (cell.dataset.label = labels[column + 1]));
    cells[1].classList.toggle("bad", number < outcomes.length && !timing);
    rows.appendChild(make("tr")).append(Object.assign(make("th", label), { scope: "row" }), ...cells);
    if (!timing) return;
    const bar = Object.assign(make("div"), { className: "bar" });
    bar.style.width = `${(100 * timing.gflops) / fastest}%`;
    bars.append(make("span", label), bar, make("span", brief(timing.gflops)));
  });
  find("chart", HTMLElement).hidden = !bars.hasChildNodes();
}

/**
 * @param {string} text
 * @returns {string} What is wrong with it as a size, if anything is.
 */
function complaint(text) {
  if (text === "") return "Enter a size.";
  if (!/^[-+]?\d+$/.test(text)) return "The size must be a whole number.";
  if (Number(text) < 1) return "The size must be 1 or more.";
  return Number(text) > largest ? `On this device the size can be at most ${largest}.` : "";
}

/** @param {boolean} isRunning */
function enable(isRunning) {
  const [on, off] = isRunning ? [cancelButton, startButton] : [startButton, cancelButton];
  on.disabled = false;
  if (document.activeElement === off) on.focus();
  off.disabled = true;
}

/** @param {string} status */
function stop(status) {
  worker?.terminate();
  worker = undefined;
  say("race-status", status);
  render("Not run");
  enable(false);
}

/** @param {number} n */
function race(n) {
  /** @param {Report} report */
  function receive(report) {
    if (worker !== own) return;
    if ("share" in report) progress.value = (outcomes.length + report.share) / CONTENDERS.length;
    else outcomes.push(report);
    if (outcomes.length === CONTENDERS.length) {
      progress.value = 1;
      return stop(`Finished ${n} by ${n}.`);
    }
    say("race-status", `Running: ${CONTENDERS[outcomes.length].name}`);
    if (!("share" in report) || report.share === 0) render("Waiting");
  }
  const own = (worker = start("race-worker.js", receive, (reason) => stop(`The race failed: ${reason}`)));
  outcomes = [];
  receive({ share: 0 });
  enable(true);
  own.postMessage(n);
}

find("race", HTMLFormElement).onsubmit = (event) => {
  event.preventDefault();
  const message = complaint(size.value.trim());
  say("size-message", message);
  size.ariaInvalid = String(message !== "");
  if (!message && !worker) race(Number(size.value));
};
cancelButton.onclick = () => stop("Cancelled.");
render("Not run");

/** @param {number} side That of the largest matrix that the device holds. */
export function allowRace(side) {
  largest = Math.min(side, LARGEST);
  enable(worker !== undefined);
}
