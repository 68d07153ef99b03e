// Numbers and times as a visitor reads them.

/** From the longest. */
const UNITS = [
  { unit: "day", milliseconds: 86_400_000 },
  { unit: "hour", milliseconds: 3_600_000 },
  { unit: "minute", milliseconds: 60_000 },
];
const SECOND = { unit: "second", milliseconds: 1000 };

/**
 * @param {number} value
 * @returns {string}
 */
export function threeDigits(value) {
  return value.toLocaleString("en", { maximumSignificantDigits: 3, minimumSignificantDigits: 3 });
}

/**
 * @param {number} time In milliseconds.
 * @returns {string} Such as "about 3 minutes".
 */
export function roughly(time) {
  const { unit, milliseconds } = UNITS.find((longer) => time >= 2 * longer.milliseconds) ?? SECOND;
  const count = Math.max(1, Math.round(time / milliseconds));
  return `about ${count}\u00a0${unit}${count === 1 ? "" : "s"}`;
}
