// Starting and ending a race. A worker runs it, and cancelling ends that worker.

import { find, say, setAvailable, startWorker } from "../dom.js";
import { showTiming, showWarmUp, stopProgress } from "./progress.js";
import { ROWS, drawChart, summary } from "./table.js";

/**
 * @import { Row } from "./table.js"
 * @import { Report, Turn } from "./worker.js"
 */

/** Beyond this the matrices would not fit in WebAssembly's memory. */
const LARGEST = 8192;

const sizeInput = find("size", HTMLInputElement);
const startButton = find("start", HTMLButtonElement);
const cancelButton = find("cancel", HTMLButtonElement);

/** @type {number | undefined} The largest size, which is known once a device has opened. */
let largest;
/** The size that the table is about. */
let racedSize = 0;
/** @type {((status: string) => void) | undefined} Ends the race early. It is set only while one runs. */
let abandon;

function updateButtons() {
  const isRunning = abandon !== undefined;
  setAvailable(startButton, largest !== undefined && !isRunning);
  setAvailable(cancelButton, isRunning);
  for (const row of ROWS) setAvailable(row.runAnyway, !isRunning);
}

/**
 * Gives these rows their turns, one after another.
 * @param {Row[]} rows
 * @param {boolean} isPatient
 */
function race(rows, isPatient) {
  const worker = startWorker("race/worker.js", receive, (reason) => stopEarly(`The race failed: ${reason}.`));
  let number = 0;

  function beginTurn() {
    const row = rows[number];
    row.highlight(true);
    showWarmUp(row, number, rows.length);
    say("race-status", `Running ${number + 1} of ${rows.length}: ${row.name}`);
    /** @type {Turn} */
    const turn = { id: row.id, n: racedSize, isPatient };
    worker.postMessage(turn);
  }

  /** @param {Report} report */
  function receive(report) {
    const row = rows[number];
    if ("expected" in report) return showTiming(row, number, report.expected);
    row.highlight(false);
    row.showOutcome(report.outcome, report.isSoftware);
    drawChart();
    number += 1;
    if (number < rows.length) beginTurn();
    else stop(`Finished ${racedSize} by ${racedSize}. ${summary()}`);
  }

  /** @param {string} status */
  function stopEarly(status) {
    for (const row of rows.slice(number)) {
      row.highlight(false);
      row.showStatus("Not run");
    }
    stop(status);
  }

  /** @param {string} status */
  function stop(status) {
    // A message that is already on its way must not reach the next race's table.
    worker.onmessage = worker.onerror = null;
    worker.terminate();
    abandon = undefined;
    stopProgress(number === rows.length);
    say("race-status", status);
    updateButtons();
  }

  abandon = stopEarly;
  for (const row of rows) row.showStatus("Waiting for its turn");
  drawChart();
  updateButtons();
  beginTurn();
}

/**
 * @param {string} text
 * @param {number} most
 * @returns {string} What is wrong with it as a size, if anything is.
 */
function complaintAbout(text, most) {
  if (text === "") return "Enter a size.";
  if (!/^[-+]?\d+$/.test(text)) return "The size must be a whole number in plain digits, such as 1024.";
  if (Number(text) < 1) return "The size must be 1 or more.";
  return Number(text) > most ? `On this device the size can be at most ${most}.` : "";
}

/** @param {string} complaint */
function complain(complaint) {
  say("size-message", complaint);
  sizeInput.setAttribute("aria-invalid", String(complaint !== ""));
}

find("race", HTMLFormElement).onsubmit = (event) => {
  event.preventDefault();
  if (largest === undefined || abandon) return;
  const complaint = complaintAbout(sizeInput.value.trim(), largest);
  complain(complaint);
  if (complaint) return;
  racedSize = Number(sizeInput.value);
  race(ROWS, false);
};
sizeInput.oninput = () => complain("");
cancelButton.onclick = () => abandon?.("Cancelled.");
for (const row of ROWS) {
  row.runAnyway.onclick = () => {
    if (abandon) return;
    // This button is about to be hidden, and the keyboard would lose its place.
    startButton.focus({ preventScroll: true });
    race([row], true);
  };
}

/** @param {number} side That of the largest matrix that the device holds. */
export function allowRace(side) {
  largest = Math.min(side, LARGEST);
  updateButtons();
}
