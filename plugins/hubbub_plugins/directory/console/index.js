// The console's page: the search, each source's lag, and the slow queries.

import { badge, box, card, empty, get, h, heading, moment, quoted, region, table } from "../../shared.js";
import { PATH, finder } from "./finder.js";

/** @import { Visit } from "../../types.js" */
/** @import { Index } from "./finder.js" */

const INTERVAL = 3000;
const SHOWN = 10;
const ICON = "M8.5 3a5.5 5.5 0 1 0 0 11 5.5 5.5 0 0 0 0-11zM12.5 12.5L17 17M6 7.2h5M6 9.8h3";

export const views = [{ path: PATH, title: "Directory", icon: ICON, show }];

/** @param {Visit} visit */
function show({ signal, query }) {
  const search = region(
    signal,
    0,
    () => get("/v1/directory"),
    ({ indexes }) =>
      indexes.length
        ? finder(signal, indexes, query)
        : empty("There is no index yet", ["Make one with ", h("code", {}, "hubbub directory load"), "."]),
  );
  /** @type {(title: string, path: string, render: (answer: any) => HTMLElement | false) => HTMLElement} */
  const report = (title, path, render) =>
    card(title, region(signal, INTERVAL, () => get(path), (answer) => render(answer) || empty("None yet")).element);
  return [
    heading("Directory", "The indexes, and how their sources keep up."),
    box(
      "stack directory",
      card("Search", search.element),
      report("Sources", "/v1/directory", sourceTable),
      report("Slow queries", `/v1/directory/slow?limit=${SHOWN}`, slowTable),
      report("Today's queries by shape", "/v1/directory/report", shapeTable),
    ),
  ];
}

/** @param {{indexes: Index[], sources: {name: string, rate: number}[]}} state */
function sourceTable({ indexes, sources }) {
  const rows = indexes.flatMap((index) =>
    index.queues.map(({ source, lag, pending, written, dead, problem, loss }) => [
      quoted(source, "strong"),
      quoted(index.name),
      ...[lag, pending, written, dead],
      sources.find(({ name }) => name === source)?.rate || "none",
      stateOf(problem, loss),
    ]),
  );
  const headings = ["Source", "Index", "#Lag (s)", "#Queued", "#Written", "#Dead letters", "#Limit a second", "State"];
  return rows.length > 0 && table(headings, rows);
}

/** @param {string | null} problem @param {{at: number, cause: string, mending: boolean}} [loss] */
function stateOf(problem, loss) {
  if (problem) return [badge("waiting", "bad"), h("small", {}, problem)];
  if (!loss) return badge("well", "good");
  return [badge(loss.mending ? "refilling" : "incomplete", "warn"), h("small", {}, `${moment(loss.at)}: ${loss.cause}`)];
}

/** @param {{queries: any[]}} log */
function slowTable({ queries }) {
  const rows = queries.map(({ sql, error, at, ms, caller, request_id }) => [
    [h("code", {}, sql), error && [" ", badge(error, "bad")]],
    h("time", {}, moment(at)),
    ms,
    quoted(caller),
    quoted(request_id, "muted"),
  ]);
  return rows.length > 0 && table(["SQL", "When", "#Took (ms)", "Caller", "Request"], rows);
}

/** @param {{shapes: any[]}} report */
function shapeTable({ shapes }) {
  const rows = shapes.slice(0, SHOWN).map((each) => [h("code", {}, each.shape), each.count, each.slow, each.mean_ms, each.max_ms]);
  return rows.length > 0 && table(["Shape", "#Count", "#Slow", "#Mean (ms)", "#Longest (ms)"], rows);
}
