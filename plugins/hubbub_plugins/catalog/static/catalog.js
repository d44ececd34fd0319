// The console's page: each site's crawl, the actions' backlog, and works to inspect, merge and split.

export const title = "Catalogue";

const REFRESH_MS = 3000;

/** @typedef {(method: string, path: string, body?: unknown) => Promise<any>} Request */
/** @typedef {Node | string} Child */

/**
 * @param {string} tag
 * @param {Child[]} children
 * @param {Partial<CSSStyleDeclaration>} style
 */
function make(tag, children = [], style = {}) {
  const element = document.createElement(tag);
  element.append(...children);
  Object.assign(element.style, style);
  return element;
}

/**
 * @param {string[]} headings
 * @param {(Child | number)[][]} rows
 */
function table(headings, rows) {
  /** @param {Child | number} value */
  const cell = (value) =>
    make("td", [value instanceof Node ? value : value.toLocaleString()], { overflowWrap: "break-word", maxWidth: "32rem" });
  const head = make("thead", [make("tr", headings.map((heading) => make("th", [heading])))]);
  const body = make("tbody", rows.map((row) => make("tr", row.map(cell))));
  return make("div", [make("table", [head, body])], { overflowX: "auto" });
}

/** @param {string} text */
const heading = (text) => make("h2", [text], { margin: "1.5rem 0 0.5rem" });
/** @param {Child[]} children */
const inLine = (children) => make("span", children, { display: "flex", gap: "0.5rem", alignItems: "center" });
/** @param {string} text */
const warning = (text) => make("p", [text], { color: "light-dark(#b3261e, #ffb4ab)", fontWeight: "600" });
/** @param {string} site */
const sitePath = (site) => `/v1/catalog/sites/${encodeURIComponent(site)}`;

/** @param {any} report */
function describeCrawl(report) {
  const outcomes = Object.entries(report.outcomes).filter(([, count]) => count);
  const fields = Object.entries(report.empty).filter(([, count]) => count < report.videos);
  const never = Object.keys(report.empty).filter((name) => report.empty[name] === report.videos);
  const parts = [
    heading(`${report.site}, crawled from ${new Date(report.started).toLocaleString()}`),
    make("p", [outcomes.map(([name, count]) => `${count.toLocaleString()} ${name.replace("_", " ")}`).join(", ")]),
  ];
  if (report.over_limit) parts.push(warning(`${report.over_limit.toLocaleString()} links were dropped at max_pages.`));
  if (fields.length) {
    const filled = fields.map(([, empty]) => `${Math.floor(100 - (100 * empty) / report.videos)}%`);
    parts.push(table(["Field", ...fields.map(([name]) => name)], [["Filled", ...filled]]));
  }
  if (report.videos && never.length) parts.push(make("p", [`Always empty: ${never.join(", ")}`]));
  if (report.errors.length) {
    parts.push(table(["URL", "Problem"], report.errors.map((/** @type {any} */ each) => [each.url, each.problem])));
  }
  return parts;
}

/** @param {any} why */
function describeMatch(why) {
  const points = Object.entries(why.fields).filter(([, field]) => field.points);
  const listed = points.map(([name, field]) => `${name} ${field.points > 0 ? "+" : ""}${field.points.toFixed(1)}`);
  const notes = [why.ruling && `${why.ruling} by hand`, why.conflict && `the ${why.conflict} differs`];
  return `${why.score.toFixed(2)}: ${[...notes.filter(Boolean), ...listed].join(", ")}`;
}

/**
 * @param {HTMLElement} root
 * @param {{request: Request, signal: AbortSignal}} tools
 */
export async function show(root, { request, signal }) {
  const [status, overview, details, works] = [warning(""), make("div"), make("div"), make("div")];
  const query = Object.assign(document.createElement("input"), { type: "search", ariaLabel: "Title", placeholder: "Title" });
  const search = make("form", [inLine([query, make("button", ["Find"])])]);
  /** @type {WeakMap<HTMLElement, string>} */
  const drawn = new WeakMap();
  let chosen = "";

  /** @param {() => Promise<unknown>} work */
  const attempt = (work) =>
    work().then(
      () => (status.textContent = ""),
      (error) => (status.textContent = error.message),
    );

  /**
   * @param {string} label
   * @param {() => Promise<unknown>} work
   */
  const button = (label, work) => Object.assign(make("button", [label]), { onclick: () => attempt(work) });

  /**
   * Only what has changed is drawn again, so that the focus and a selection survive.
   * @param {HTMLElement} place
   * @param {unknown} data
   * @param {(data: any) => Child[]} describe
   */
  function draw(place, data, describe) {
    if (drawn.get(place) !== JSON.stringify(data)) place.replaceChildren(...describe(data));
    drawn.set(place, JSON.stringify(data));
  }

  /** @param {any} site */
  function siteRow({ name, rows, crawl }) {
    if (!crawl) return [name, rows, "not crawled", "", "", "", ""];
    const isRunning = crawl.state === "running";
    const controls = inLine([
      button("Report", () => ((chosen = name), refresh())),
      button(isRunning ? "Stop" : "Crawl now", () => request(isRunning ? "DELETE" : "POST", `${sitePath(name)}/crawl`).then(refresh)),
    ]);
    const state = isRunning && crawl.backoff >= 1 ? `backing off, ${crawl.backoff} s` : crawl.state;
    return [name, rows, state, `${crawl.done.toLocaleString()} of ${crawl.found.toLocaleString()}`, crawl.records, crawl.problems, controls];
  }

  /** @param {any} action */
  function actionRow({ name, waiting, failing, failures: [first] }) {
    const retry = button("Retry now", () => request("POST", `/v1/catalog/actions/${name}/retry`).then(refresh));
    return [name, waiting, failing, first ? `${first.url}: ${first.error}` : "", first ? retry : ""];
  }

  /** @param {{sites: any[], actions: any[]}} all */
  const describeAll = ({ sites, actions }) => [
    ...sites.flatMap(({ name, crawl }) => (crawl?.alerts ?? []).map((/** @type {string} */ alert) => warning(`${name}: ${alert}`))),
    sites.length
      ? table(["Site", "Rows", "Crawl", "URLs", "Records", "Problems", ""], sites.map(siteRow))
      : make("p", ["No sites yet. Add one with ", make("code", ["hubbub catalog crawl SITE.toml"]), "."]),
    heading("Actions"),
    table(["Action", "Waiting", "Failing", "Oldest failure", ""], actions.map(actionRow)),
  ];

  async function refresh() {
    const all = await request("GET", "/v1/catalog");
    draw(overview, all, describeAll);
    if (!all.sites.some((/** @type {any} */ site) => site.name === chosen && site.crawl)) chosen = "";
    draw(details, chosen && (await request("GET", sitePath(chosen))), (report) => (report ? describeCrawl(report) : []));
  }

  /**
   * @param {any} work
   * @param {any} top the first work found, into which the others can be merged
   */
  function workRows(work, top) {
    const [first] = work.rows;
    const merge = () => request("POST", `/v1/catalog/works/${top.id}/merge`, { work: work.id }).then(find);
    return work.rows.map((/** @type {any} */ { site, url, record }, /** @type {number} */ index) => {
      const reason = make("span");
      const pair = new URLSearchParams({ site, url, other_site: first.site, other_url: first.url });
      const controls = inLine([]);
      if (index) reason.append(button("Why?", async () => reason.replaceChildren(describeMatch(await request("GET", `/v1/catalog/explain?${pair}`)))));
      if (work.rows.length > 1) controls.append(button("Split", () => request("POST", "/v1/catalog/split", { site, url }).then(find)));
      if (!index && work !== top) controls.append(button(`Merge into ${top.id}`, merge));
      return [index ? "" : String(work.id), record.title, String(record.year ?? ""), site, url, reason, controls];
    });
  }

  async function find() {
    const found = (await request("GET", `/v1/catalog/works?${new URLSearchParams({ title: query.value })}`)).works;
    const rows = found.flatMap((/** @type {any} */ work) => workRows(work, found[0]));
    works.replaceChildren(rows.length ? table(["Work", "Title", "Year", "Site", "URL", "Match", ""], rows) : make("p", ["No work has such a title."]));
  }

  search.onsubmit = (event) => {
    event.preventDefault();
    attempt(find);
  };
  status.role = "alert";
  root.append(status, overview, details, heading("Works"), search, works);
  await refresh();
  const timer = setInterval(() => document.hidden || refresh().catch((error) => (status.textContent = error.message)), REFRESH_MS);
  if (signal.aborted) clearInterval(timer);
  signal.addEventListener("abort", () => clearInterval(timer));
}
