// A small area chart of one figure over the last minutes.

import { fill, h, svg } from "./dom.js";
import { clock, compact, duration } from "./format.js";
import { box } from "./parts.js";
import { LONGEST_SILENCE } from "./traffic.js";

/** @typedef {{at: number, value: number}} Point */

const SPANS = [30_000, 60_000, 120_000, 300_000, 600_000];

/** The next round number, whose half is round too. @param {number} value */
function ceiling(value) {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return power * ([2, 4, 6, 8, 10].find((step) => step * power >= value) ?? 10);
}

/** Splits the points where readings stopped, so that no line is drawn through a silence. @param {Point[]} points */
function runsOf(points) {
  /** @type {Point[][]} */
  const runs = [];
  points.forEach((point, index) => {
    if (!index || point.at - points[index - 1].at > LONGEST_SILENCE) runs.push([]);
    runs[runs.length - 1].push(point);
  });
  return runs;
}

export class Chart {
  /** @type {Point[]} */ #points = [];
  /** @type {number | null} How far across the pointer is, from 0 to 1. */ #pointer = null;
  #value = h("strong");
  #caption = h("span", { class: "muted" });
  #scale = box("scale");
  #span = h("span");
  #plot = svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img" });
  #unit;

  /** @param {string} title @param {string} unit @param {string} tone */
  constructor(title, unit, tone) {
    this.#unit = unit;
    this.element = h(
      "section",
      { class: `card chart ${tone}`, "aria-label": title },
      h("h2", {}, title),
      h("p", {}, this.#value, " ", this.#caption),
      box("plot", this.#scale, this.#plot, box("times", this.#span, h("span", {}, "now"))),
    );
    this.#plot.onpointermove = ({ clientX }) => {
      const { left, width } = this.#plot.getBoundingClientRect();
      this.#pointer = (clientX - left) / width;
      this.draw(this.#points);
    };
    this.#plot.onpointerleave = () => {
      this.#pointer = null;
      this.draw(this.#points);
    };
  }

  /** @param {Point[]} all Oldest first. */
  draw(all) {
    const end = all.at(-1)?.at ?? 0;
    const span = SPANS.find((span) => end - (all[0]?.at ?? 0) <= span) ?? Math.max(...SPANS);
    const points = (this.#points = all.filter(({ at }) => end - at <= span));
    const peak = Math.max(0, ...points.map(({ value }) => value));
    const top = ceiling(peak);
    const x = (/** @type {Point} */ { at }) => 100 - (100 * (end - at)) / span;
    const y = (/** @type {Point} */ { value }) => 100 - (100 * value) / top;
    const distance = (/** @type {Point} */ point) => Math.abs(x(point) - 100 * (this.#pointer ?? 1));
    const [chosen] = [...points].sort((one, other) => distance(one) - distance(other));
    const pointing = chosen && this.#pointer !== null;

    const shapes = runsOf(points).map((run) => {
      const line = `M${run.map((point) => `${x(point)} ${y(point)}`).join("L")}`;
      return [svg("path", { class: "area", d: `${line}V100H${x(run[0])}z` }), svg("path", { class: "curve", d: line })];
    });
    const grid = svg("path", {
      class: "grid",
      d: `M0 0H100M0 50H100M0 100H100${pointing ? `M${x(chosen)} 0V100` : ""}`,
    });
    fill(this.#plot, grid, shapes, chosen && svg("path", { class: "dot", d: `M${x(chosen)} ${y(chosen)}h0` }));
    fill(
      this.#scale,
      [top, top / 2, 0].map((mark) => h("span", {}, compact(mark))),
    );
    this.#plot.ariaLabel = `The peak in the last ${duration(span / 1000)} was ${compact(peak)}`;
    this.#span.textContent = `${duration(span / 1000)} ago`;
    this.#value.textContent = chosen ? compact(chosen.value) : "–";
    this.#caption.textContent = !chosen ? "measuring…" : this.#unit + (pointing ? ` at ${clock(chosen.at)}` : "");
  }
}
