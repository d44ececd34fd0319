// The cluster at a glance.

import { get } from "../api.js";
import { Chart } from "../chart.js";
import { fill, h } from "../dom.js";
import { plural } from "../format.js";
import { failure, region } from "../loading.js";
import { badge, box, card, heading } from "../parts.js";
import { traffic, trafficChanges } from "../traffic.js";
import { troubles } from "./nodes.js";
import { roomTable } from "./rooms.js";
import { switchesInWords } from "./switches.js";

/** @import { Visit } from "../types.js" */

const BUSIEST = 6;

/** @param {Visit} visit */
export function showOverview({ signal }) {
  const charts = /** @type {const} */ ([
    ["viewers", new Chart("Viewers", "connected", "accent")],
    ["lines", new Chart("Lines", "judged a second", "info")],
    ["deliveries", new Chart("Deliveries", "a second", "good")],
    ["drops", new Chart("Drops", "rejected or sampled out a second", "bad")],
  ]);
  const [health, problem] = [h("a", { href: "#/nodes" }), box("problem")];

  function draw() {
    const { samples, nodes, lost, error } = traffic;
    for (const [figure, chart] of charts) {
      chart.draw(samples.flatMap(({ at, [figure]: value }) => (value === undefined ? [] : { at, value })));
    }
    const unwell = nodes.filter(({ status }) => status !== "ok").length;
    const all = plural(nodes.length + lost.length, "node");
    const [count, state] = lost.length ? [lost.length, "lost"] : unwell ? [unwell, "unwell"] : [nodes.length, "well"];
    const summary = badge(`${count} of ${all} ${state}`, state === "well" ? "good" : "bad");
    fill(health, error ? badge("Health unknown", "bad") : nodes.length ? summary : badge("Nodes"));
    fill(problem, error ? failure(error, traffic.refresh) : troubles(nodes, lost));
  }
  trafficChanges.addEventListener("change", draw, { signal });
  draw();

  const load = () => Promise.all([get("/v1/rooms"), get("/v1/switches")]);
  const rest = region(signal, 3000, load, ([{ rooms }, switches]) => {
    const degraded = switchesInWords(switches).join("; ");
    return box(
      "stack",
      degraded &&
        h("p", { class: "callout warn" }, `Degraded: ${degraded}. `, h("a", { href: "#/switches" }, "Switches")),
      card("Busiest rooms", roomTable(rooms.slice(0, BUSIEST)), h("a", { href: "#/rooms" }, "All rooms")),
    );
  });
  return [
    heading("Overview", "Traffic over all nodes, since this tab signed in.", health),
    problem,
    box(
      "charts",
      charts.map(([, chart]) => chart.element),
    ),
    rest.element,
  ];
}
