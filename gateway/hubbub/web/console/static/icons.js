// Line icons on a grid of 20.

import { svg } from "./dom.js";

export const ICONS = {
  overview: "M2 11h3.5L8 4l4 12 2.5-5H18",
  rooms: "M8 3 6 17M14 3l-2 14M3.5 7.5H17M3 12.5h13.5",
  held: "M3 11l2-7h10l2 7v5H3zM3 11h4l1 2h4l1-2h4",
  trace: "M3 9a6 6 0 1 0 12 0A6 6 0 1 0 3 9M13.5 13.5 17 17",
  audit: "M5 2.5h7l4 4v11H5zM8 10h5M8 13.5h5",
  nodes: "M3 3.5h14v5H3zM3 11.5h14v5H3zM6 6h.5M6 14h.5",
  switches: "M3 6h14M3 14h14M7 3.5v5M13 11.5v5",
  plugin: "M7 2.5V6M13 2.5V6M4.5 6h11v3a5.5 5.5 0 0 1-11 0zM10 14.5V18",
  delete: "M3.5 5.5h13M8 5.5v-2h4v2M5 5.5l1 11h8l1-11",
  purge: "M3 4.5h14M3 9.5h6M3 14.5h5M12 10.5l5 5M17 10.5l-5 5",
  close: "M5.5 5.5l9 9M14.5 5.5l-9 9",
  menu: "M3 5h14M3 10h14M3 15h14",
};

/** @param {string} [strokes] An SVG path's data. */
export const icon = (strokes = ICONS.plugin) =>
  svg("svg", { class: "icon", viewBox: "0 0 20 20", "aria-hidden": "true" }, svg("path", { d: strokes }));
