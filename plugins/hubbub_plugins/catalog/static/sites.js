// Sites, their crawls' reports, and the actions' backlog.

import {
  attempt,
  badge,
  box,
  button,
  card,
  confirmed,
  duration,
  empty,
  get,
  h,
  moment,
  muted,
  number,
  path,
  plural,
  quoted,
  region,
  request,
  table,
  toast,
} from "../../shared.js";

/** @import { Child, Visit } from "../../types.js" */
/** @typedef {{url: string, problem: string}} Problem */
/**
 * @typedef {{site: string, state: string, alerts: string[], errors: Problem[], held_rows: Problem[]}
 *   & Record<"outcomes" | "empty", Record<string, number>>
 *   & Record<"started" | "found" | "done" | "over_limit" | "videos" | "records", number>
 *   & Record<"backoff" | "problems" | "held", number>} Report
 */
/** @typedef {{name: string, rows: number, crawl: Report | null}} Site */
/** @typedef {{name: string, waiting: number, failing: number, failures: {url: string, error: string}[]}} Action */

const INTERVAL = 3000;

/** @param {string} site */
const siteRoute = (site) => path`/v1/catalog/sites/${site}`;
/** @type {(site: string, label?: Child) => HTMLElement} */
const reportLink = (site, label = quoted(site)) => h("a", { href: path`#/catalog/sites/${site}` }, label);

/** @param {Visit} visit */
export function showSites({ signal }) {
  /** @type {(all: {sites: Site[], actions: Action[]}) => Child} */
  const render = ({ sites, actions }) =>
    box(
      "stack",
      sites.map(({ name, crawl }) => crawl && warnings(crawl, reportLink(name, "See the report"))),
      card(
        "Sites",
        sites.length
          ? table(
              ["Site", "#Rows", "Crawl", "#URLs", "#Records", "#Problems", "#"],
              sites.map((site) => siteRow(site, overview.refresh)),
            )
          : empty("No sites yet", ["Add one with ", h("code", {}, "hubbub catalog crawl SITE.toml"), "."]),
      ),
      card(
        "Actions",
        table(
          ["Action", "#Waiting", "#Failing", "Oldest failure", "#"],
          actions.map((action) => actionRow(action, overview.refresh)),
        ),
      ),
    );
  const overview = region(signal, INTERVAL, () => get("/v1/catalog"), render);
  return box("catalog", overview.element);
}

/** @param {Visit} visit @param {string} site */
export function showReport({ signal }, site) {
  /** @type {(report: Report) => Child} */
  const render = (report) =>
    box(
      "stack",
      warnings(report),
      card(`The latest crawl of ${site}`, summary(report), crawlButton(report, latest.refresh)),
      report.held > 0 &&
        card(
          "Held back",
          problemTable("What would happen", report.held_rows, report.held),
          button("Accept", () => accept(report).then(latest.refresh), { class: "small bad" }),
        ),
      report.problems > 0 && card("Problems", problemTable("Problem", report.errors, report.problems)),
    );
  const latest = region(signal, INTERVAL, () => get(siteRoute(site)), render);
  return box("catalog", latest.element);
}

/** @param {Report} report @param {Child} [link] */
function warnings({ site, alerts, held, over_limit }, link) {
  const lines = [
    ...alerts,
    held > 0 && `${plural(held, "row")} will stay unchanged until a later crawl agrees, or you accept`,
    over_limit > 0 && `${plural(over_limit, "link")} went unread because of max_pages`,
  ].filter(Boolean);
  const said = lines.map((line) => h("span", {}, `${line}.`));
  return lines.length > 0 && box("callout row warn", h("p", {}, quoted(site, "strong"), said), link);
}

/** @param {Report} report */
function stateOf({ state, backoff }) {
  if (state === "running" && backoff >= 1) return badge(`backing off, ${duration(backoff)}`, "warn");
  return badge(state, { running: "info", finished: "good" }[state]);
}

/** @param {Report} report @param {() => void} refresh */
function crawlButton({ site, state }, refresh) {
  const [label, method] = state === "running" ? ["Stop", "DELETE"] : ["Crawl now", "POST"];
  const act = () => attempt(() => request(method, `${siteRoute(site)}/crawl`)).then(refresh);
  // The second half of a double tap would undo the first.
  return button(label, ({ detail }) => detail < 2 && act(), { class: "small", "aria-label": `${label}: ${site}` });
}

/** @param {Site} site @param {() => void} refresh */
function siteRow({ name, rows, crawl }, refresh) {
  if (!crawl) return [quoted(name, "strong"), rows, muted("not crawled"), "", "", "", ""];
  const progress = `${number(crawl.done)} of ${number(crawl.found)}`;
  return [reportLink(name), rows, stateOf(crawl), progress, crawl.records, crawl.problems, crawlButton(crawl, refresh)];
}

/** @param {Action} action @param {() => void} refresh */
function actionRow({ name, waiting, failing, failures: [first] }, refresh) {
  const retry = () => attempt(() => request("POST", path`/v1/catalog/actions/${name}/retry`)).then(refresh);
  return [
    quoted(name, "strong"),
    waiting,
    failing ? badge(number(failing), "bad") : 0,
    first && [quoted(first.error), h("small", {}, quoted(first.url))],
    first && button("Retry now", retry, { class: "small", "aria-label": `Retry now: ${name}` }),
  ];
}

/** @param {Report} report */
function summary(report) {
  const outcomes = Object.entries(report.outcomes).filter(([, count]) => count);
  const fields = Object.entries(report.empty);
  const filled = fields
    .filter(([, count]) => count < report.videos)
    .map(([name, count]) => badge(`${name} ${Math.floor((100 * (report.videos - count)) / report.videos)}%`));
  const never = fields.filter(([, count]) => count && count === report.videos).map(([name]) => name);
  const facts = {
    Started: box("row", moment(report.started), stateOf(report)),
    URLs: [
      `${number(report.done)} of ${number(report.found)}`,
      outcomes.map(([name, count]) => muted(` · ${number(count)} ${name.replace("_", " ")}`)),
    ],
    Records: `${number(report.records)}, from ${plural(report.videos, "video page")}`,
    Filled: filled.length > 0 && box("row", filled),
    "Always empty": never.length > 0 && muted(never.join(", ")),
  };
  const pairs = Object.entries(facts).map(([name, fact]) => fact && [h("dt", {}, name), h("dd", {}, fact)]);
  return h("dl", { class: "padded" }, pairs);
}

/** @param {string} heading @param {Problem[]} shown @param {number} total */
const problemTable = (heading, shown, total) => [
  table(
    ["URL", heading],
    shown.map(({ url, problem }) => [quoted(url), quoted(problem)]),
  ),
  total > shown.length && box("padded", muted(`And ${number(total - shown.length)} more.`)),
];

/** @param {Report} report */
async function accept({ site, held }) {
  const consequence = [
    `This removes or overwrites ${plural(held, "row")} of `,
    quoted(site, "strong"),
    ", as listed. If the site was only down, crawl it again instead.",
  ];
  if (!(await confirmed("Accept what was held back?", consequence, "Accept"))) return;
  await attempt(async () => {
    while ((await request("POST", `${siteRoute(site)}/accept`)).held);
    toast(["Accepted the crawl of ", quoted(site, "strong"), "."]);
  });
}
