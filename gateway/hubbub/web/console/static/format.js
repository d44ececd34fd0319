// Numbers, times and codes, as people read them.

const UNITS = /** @type {const} */ ([
  [86_400, "d"],
  [3600, "h"],
  [60, "min"],
  [1, "s"],
]);
const COMPACT = new Intl.NumberFormat(undefined, { notation: "compact", maximumFractionDigits: 1 });
const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const MOMENT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" });

export const number = (/** @type {number} */ value) => value.toLocaleString();
export const compact = (/** @type {number} */ value) => COMPACT.format(value);
export const clock = (/** @type {number} */ at) => CLOCK.format(at);
export const moment = (/** @type {number} */ at) => MOMENT.format(at);
export const spaced = (/** @type {string} */ code) => code.replaceAll("_", " ");
export const sentence = (/** @type {string} */ text) => text.replace(/^./, (first) => first.toUpperCase());

/** @type {(count: number, noun: string) => string} */
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @type {<Item>(items: Item[], valueOf: (item: Item) => number) => number} */
export const sum = (items, valueOf) => items.reduce((total, item) => total + valueOf(item), 0);

/** @param {number} seconds */
export function duration(seconds) {
  const [size, unit] = UNITS.find(([size]) => seconds >= size) ?? [1, "s"];
  return `${number(Math.max(0, Math.round(seconds / size)))} ${unit}`;
}

/** @param {unknown} error */
export const problemOf = (error) =>
  sentence(error instanceof Error ? error.message : String(error)).replace(/[^.?]$/, "$&.");
