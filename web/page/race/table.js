// The race's table and chart, which have a row for each contender.

import { find, make } from "../dom.js";
import { roughly, threeDigits } from "./format.js";

/** @import { Id, Outcome } from "./worker.js" */

const body = find("rows", HTMLTableSectionElement);
const headings = Array.from(document.querySelectorAll("thead th"), (heading) => heading.textContent ?? "");

/**
 * @param {Outcome} outcome
 * @returns {string}
 */
function statusOf(outcome) {
  switch (outcome.kind) {
    case "correct":
      return "Correct";
    case "wrong":
      return "Wrong answer";
    case "skipped":
      return `Skipped: it would take ${roughly(outcome.expected)}`;
    case "unavailable":
      return `Not available: ${outcome.reason}`;
    case "failed":
      return `Failed: ${outcome.reason}`;
  }
}

/**
 * @param {Outcome} outcome
 * @returns {string[]} For the columns after the status.
 */
function figuresOf(outcome) {
  if (!("error" in outcome)) return [];
  const error = outcome.error === 0 ? "0" : outcome.error.toExponential(1);
  if (outcome.kind === "wrong") return ["", "", "", error];
  const { multiply, withCopy } = outcome.times;
  const copied = withCopy === undefined ? "No copy needed" : `${threeDigits(withCopy)}\u00a0ms`;
  return [`${threeDigits(multiply)}\u00a0ms`, copied, threeDigits(outcome.gflops), error];
}

export class Row {
  /** @type {Outcome | undefined} */
  outcome;
  runAnyway = Object.assign(make("button", "Run anyway"), { hidden: true });
  #element = body.insertRow();
  #heading = Object.assign(make("th"), { scope: "row" });
  #status = make("span");
  #figures = headings.slice(2).map(() => make("td"));

  /**
   * @param {Id} id
   * @param {string} name
   */
  constructor(id, name) {
    this.id = id;
    this.name = name;
    this.#heading.textContent = name;
    const status = make("td");
    status.appendChild(make("div")).append(this.#status, this.runAnyway);
    const cells = [status, ...this.#figures];
    // On a narrow screen each cell is shown beside its own heading.
    cells.forEach((cell, column) => (cell.dataset.label = headings[column + 1]));
    this.#element.append(this.#heading, ...cells);
    this.showStatus("Not run");
  }

  /**
   * Shows that there is no outcome yet.
   * @param {string} status
   */
  showStatus(status) {
    this.#show(undefined, status);
  }

  /**
   * @param {Outcome} outcome
   * @param {boolean} [isSoftware]
   */
  showOutcome(outcome, isSoftware) {
    this.#heading.textContent = isSoftware ? `${this.name} (software adapter)` : this.name;
    this.#show(outcome, statusOf(outcome));
  }

  /** @param {boolean} isRunning */
  highlight(isRunning) {
    this.#element.classList.toggle("running", isRunning);
  }

  /** @returns {string} */
  get label() {
    return this.#heading.textContent ?? "";
  }

  /** @returns {number} Zero unless the answer was correct. */
  get gflops() {
    return this.outcome?.kind === "correct" ? this.outcome.gflops : 0;
  }

  /**
   * @param {Outcome | undefined} outcome
   * @param {string} status
   */
  #show(outcome, status) {
    this.outcome = outcome;
    this.#status.textContent = status;
    this.#status.classList.toggle("bad", outcome?.kind === "wrong" || outcome?.kind === "failed");
    this.runAnyway.hidden = outcome?.kind !== "skipped";
    const figures = outcome ? figuresOf(outcome) : [];
    this.#figures.forEach((cell, column) => (cell.textContent = figures[column] ?? ""));
  }
}

export const ROWS = [
  new Row("javascript", "Plain JavaScript"),
  new Row("cpu", "kernmill on the CPU"),
  new Row("tiled", "A textbook kernel on WebGPU"),
  new Row("library", "kernmill on WebGPU"),
];

/** @returns {Row[]} Those that have a speed, from the fastest. */
function ranked() {
  return ROWS.filter((row) => row.gflops > 0).sort((a, b) => b.gflops - a.gflops);
}

export function drawChart() {
  const rows = ranked();
  const parts = rows.flatMap(({ label, gflops }) => {
    const bar = Object.assign(make("div"), { className: "bar" });
    bar.style.width = `${(100 * gflops) / rows[0].gflops}%`;
    return [make("span", label), bar, make("span", threeDigits(gflops))];
  });
  find("bars", HTMLElement).replaceChildren(...parts);
  find("chart", HTMLElement).hidden = rows.length === 0;
}

/** @returns {string} Who won, and whether any were skipped, in a sentence each. */
export function summary() {
  const [javascript] = ROWS;
  const [winner, runnerUp] = ranked();
  const sentences = [];
  if (runnerUp) {
    const isCompared = winner !== javascript && javascript.gflops > 0;
    const lead = isCompared ? `, at ${threeDigits(winner.gflops / javascript.gflops)} times JavaScript’s speed` : "";
    sentences.push(`${winner.name} won${lead}.`);
  }
  if (ROWS.some((row) => row.outcome?.kind === "skipped")) {
    sentences.push("Contenders that would take long were skipped. Choose a smaller size, or run them anyway.");
  }
  return sentences.join(" ");
}
