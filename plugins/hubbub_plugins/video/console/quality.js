// Playback quality: charts by the minute, a table by group, and the advice in force.

import { box, card, empty, field, get, h, heading, path, query, quoted, region, select, table } from "../../shared.js";

/** @import { Visit } from "../../types.js" */
/** @typedef {{key: string, name: string, unit: string, scale?: number}} Figure */

const EVERY_MS = 10_000;
/** @type {Record<string, string>} */
const DIMENSIONS = { rendition: "Rendition", region: "Region", isp: "ISP", cdn: "CDN", device: "Device", room: "Room" };
/** @type {Figure[]} */
const FIGURES = [
  { key: "minutes_played", name: "Watched", unit: "min" },
  { key: "startup_ms", name: "Start-up", unit: "ms" },
  { key: "stalls_per_minute", name: "Stalls a minute", unit: "" },
  { key: "stalled_share", name: "Time stalled", unit: "%", scale: 100 },
  { key: "load_ms", name: "Segment load", unit: "ms" },
];

/** @param {Visit} visit */
export function showQuality({ me, signal }) {
  const onchange = () => results.refresh();
  // Only those who moderate every room may see them all at once.
  const scope = select(me.everywhere ? [["", "All rooms"]] : [], { onchange });
  const by = select(Object.entries(DIMENSIONS), { onchange });
  const span = select([[30, "30 minutes"], [60, "1 hour"], [180, "3 hours"]], { onchange });

  async function load() {
    const listed = new Set([...scope.options].map((option) => option.value));
    for (const { room } of (await get("/v1/video")).streams) if (!listed.has(room)) scope.append(new Option(room, room));
    if (!scope.length) return null;
    const route = scope.value ? path`/v1/video/${scope.value}/quality` : "/v1/video/quality";
    return get(route + query({ by: by.value, minutes: span.value }));
  }

  const results = region(signal, EVERY_MS, load, render);
  const choices = box("fields", field("Room", scope), field("Grouped by", by), field("Period", span));
  return [heading("Playback", "How video plays, as viewers' players report it."), choices, results.element];
}

/** @param {any} answer */
function render(answer) {
  if (!answer) return box("card", empty("None of your rooms has had video lately"));
  if (!answer.rows.length) return box("card", empty("No player has reported in this period"));
  const rows = answer.rows.map((/** @type {any} */ row) => [quoted(row.value), ...FIGURES.map((figure) => inWords(figure, row[figure.key]))]);
  const advice = answer.advice.map((/** @type {any} */ each) => [each.region, each.isp, each.cdn, each.device, each.max_rendition].map((cell) => quoted(cell)));
  return box(
    "stack",
    box("video-charts", FIGURES.map((figure) => chart(figure, answer))),
    box("card", table([DIMENSIONS[answer.by], ...FIGURES.map(({ name }) => `#${name}`)], rows)),
    advice.length > 0 && card("Groups that keep stalling", table(["Region", "ISP", "CDN", "Device", "Advised at most"], advice)),
  );
}

/** @param {Figure} figure @param {number | null} value */
function inWords({ unit, scale = 1 }, value) {
  return value === null ? "–" : `${(value * scale).toLocaleString([], { maximumFractionDigits: 1 })} ${unit}`.trim();
}

/** A bar for each minute. @param {Figure} figure @param {{total: any, minutes: any[]}} answer */
function chart(figure, { total, minutes }) {
  const peak = Math.max(...minutes.map((minute) => minute[figure.key] ?? 0));
  const time = (/** @type {any} */ { at }) => new Date(at).toLocaleTimeString([], { timeStyle: "short" });
  const bars = minutes.map((minute) => {
    const bar = h("i", { title: `${time(minute)}: ${inWords(figure, minute[figure.key])}` });
    bar.style.height = `${(100 * (minute[figure.key] ?? 0)) / (peak || 1)}%`;
    return bar;
  });
  return box(
    "card padded",
    h("h2", {}, figure.name),
    h("p", {}, inWords(figure, total[figure.key])),
    h("div", { role: "img", "aria-label": `${figure.name} by the minute, at most ${inWords(figure, peak)}` }, bars),
    box("row spread", h("small", {}, time(minutes[0])), h("small", {}, `peak ${inWords(figure, peak)}`)),
  );
}
