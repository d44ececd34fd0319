// The console's page of playback quality: charts by the minute, a table by group, and the advice in force.

/** @typedef {(method: string, path: string, body?: unknown) => Promise<any>} Request */
/** @typedef {{key: string, name: string, unit: string, scale?: number}} Figure */

export const title = "Playback";

const EVERY_MS = 10_000;
const INK = "light-dark(#5f3df0, #a58fff)";
const DIMENSIONS = { rendition: "Rendition", region: "Region", isp: "ISP", cdn: "CDN", device: "Device", room: "Room" };
/** @type {Figure[]} */
const FIGURES = [
  { key: "minutes_played", name: "Watched", unit: "min" },
  { key: "startup_ms", name: "Start-up", unit: "ms" },
  { key: "stalls_per_minute", name: "Stalls a minute", unit: "" },
  { key: "stalled_share", name: "Time stalled", unit: "%", scale: 100 },
  { key: "load_ms", name: "Segment load", unit: "ms" },
];

/** @param {string} tag @param {string} css @param {(Node | string)[]} content */
function box(tag, css = "", ...content) {
  const node = document.createElement(tag);
  node.replaceChildren(...content);
  node.style.cssText = css;
  return node;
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
    const bar = box("div", `flex: 1; height: ${(100 * (minute[figure.key] ?? 0)) / (peak || 1)}%; background: ${INK}; border-radius: 2px 2px 0 0`);
    return Object.assign(bar, { title: `${time(minute)}: ${inWords(figure, minute[figure.key])}` });
  });
  const plot = box("div", `display: flex; align-items: end; gap: ${minutes.length > 60 ? 0 : 1}px; height: 84px; border-bottom: 1px solid #8886`, ...bars);
  Object.assign(plot, { role: "img", ariaLabel: `${figure.name} by the minute, at most ${inWords(figure, peak)}` });
  const ends = [time(minutes[0]), `peak ${inWords(figure, peak)}`].map((text) => box("small", "", text));
  const headline = box("p", "margin-bottom: 6px; font-size: 20px; font-weight: 650", inWords(figure, total[figure.key]));
  return box("section", "", box("h2", "", figure.name), headline, plot, box("div", "display: flex; justify-content: space-between", ...ends));
}

/** @param {string[]} names @param {string[][]} rows */
function table(names, rows) {
  const head = box("tr", "", ...names.map((name) => box("th", "", name)));
  const body = rows.map((cells) => box("tr", "", ...cells.map((cell) => box("td", "", box("bdi", "", cell)))));
  return box("table", "", box("thead", "", head), box("tbody", "", ...body));
}

/** @param {string} label @param {[string, string][]} choices */
function menu(label, choices) {
  const select = Object.assign(document.createElement("select"), { ariaLabel: label });
  select.append(...choices.map(([value, text]) => new Option(text, value)));
  return select;
}

/** @param {HTMLElement} root @param {{request: Request, signal: AbortSignal}} console */
export async function show(root, { request, signal }) {
  /** @type {[string, string][]} */
  const scopes = (await request("GET", "/v1/video")).streams.map((/** @type {any} */ { room }) => [`/${encodeURIComponent(room)}`, room]);
  // Only those who moderate every room may see them all at once.
  await request("GET", "/v1/video/quality?minutes=1").then(() => scopes.unshift(["", "All rooms"]), () => {});
  if (!scopes.length) return root.append("None of your rooms has had video lately.");

  const scope = menu("Room", scopes);
  const by = menu("Grouped by", Object.entries(DIMENSIONS).map(([value, name]) => [value, `By ${/[A-Z]$/.test(name) ? name : value}`]));
  const span = menu("Period", [["30", "30 minutes"], ["60", "1 hour"], ["180", "3 hours"]]);
  const results = box("div", "display: grid; gap: 20px; width: 100%");
  root.append(box("div", "display: flex; flex-wrap: wrap; gap: 8px", scope, by, span), results);

  const path = () => `/v1/video${scope.value}/quality?by=${by.value}&minutes=${span.value}`;
  async function refresh() {
    const asked = path();
    const answer = await request("GET", asked).catch((error) => error);
    if (asked !== path()) return;
    if (answer instanceof Error) return results.replaceChildren(answer.message);
    if (!answer.rows.length) return results.replaceChildren("No player has reported in this period.");
    const rows = answer.rows.map((/** @type {any} */ row) => [row.value, ...FIGURES.map((figure) => inWords(figure, row[figure.key]))]);
    const charts = FIGURES.map((figure) => chart(figure, answer));
    results.replaceChildren(
      box("div", "display: grid; grid-template-columns: repeat(auto-fit, minmax(160px, 1fr)); gap: 20px", ...charts),
      table([DIMENSIONS[/** @type {keyof DIMENSIONS} */ (by.value)], ...FIGURES.map(({ name }) => name)], rows),
    );
    if (!answer.advice.length) return;
    const advice = answer.advice.map((/** @type {any} */ each) => [each.region, each.isp, each.cdn, each.device, each.max_rendition]);
    results.append(box("h2", "", "Groups that keep stalling"), table(["Region", "ISP", "CDN", "Device", "Advised at most"], advice));
  }

  scope.onchange = by.onchange = span.onchange = refresh;
  const timer = setInterval(() => (signal.aborted ? clearInterval(timer) : document.hidden || refresh()), EVERY_MS);
  await refresh();
}
