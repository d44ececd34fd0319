// Works to list, find, explain, merge and split.

import {
  attempt,
  badge,
  box,
  button,
  card,
  confirmed,
  empty,
  form,
  get,
  h,
  ICONS,
  icon,
  input,
  muted,
  openDialog,
  paged,
  plural,
  query,
  quoted,
  refill,
  region,
  request,
  submit,
  table,
  toast,
} from "../../shared.js";

/** @import { Child, Visit } from "../../types.js" */
/** @typedef {{title: string, year?: number}} Titled */
/** @typedef {{site: string, url: string, record: Titled}} Row */
/** @typedef {{id: number, record: Titled, rows: Row[]}} Work */

const PAGE = 20;

/** The works that are ticked. They stay so through pages and searches. @type {Map<number, Work>} */
const chosen = new Map();
export const forgetChoice = () => chosen.clear();

/** @param {Titled} record */
const titled = ({ title, year }) => (year ? `${title} (${year})` : title);
/** @param {Work} work */
const described = ({ id, record, rows }) => [
  quoted(titled(record), "strong"),
  ` (work ${id}, ${plural(rows.length, "row")})`,
];

/** @param {Visit} visit */
export function showWorks(visit) {
  let title = visit.query.get("title") ?? "";
  const search = input({
    type: "search",
    value: title,
    maxlength: 300,
    placeholder: "Title",
    "aria-label": "Title",
    "data-main-box": true,
  });
  const bar = box("callout row accent choice");
  const listing = paged(
    visit.signal,
    async (after) => ({ title, ...(await get(`/v1/catalog/works${query({ title, after, limit: PAGE })}`)) }),
    ({ title, works }) => {
      if (works.length) return h("ul", { class: "works" }, works.map(item));
      return title ? empty("No work has such a title") : empty("No works here", "Crawl a site, or import some rows.");
    },
  );

  function find() {
    title = search.value.trim();
    history.replaceState(null, "", `#/catalog/works${query({ title })}`);
    listing.restart();
  }

  /** @param {Work} work */
  function item(work) {
    const tick = input({ type: "checkbox", value: work.id, checked: chosen.has(work.id) });
    tick.addEventListener("change", () => choose(work, tick.checked));
    /** @param {Row} row */
    const ownTitle = ({ record }) => titled(record) !== titled(work.record) && [quoted(titled(record)), " "];
    const rows = work.rows.map((row, index) =>
      h(
        "li",
        {},
        h("span", {}, badge(quoted(row.site)), " ", ownTitle(row), quoted(row.url, "muted")),
        index > 0 && button("Why?", () => explain(row, work.rows[0]), { class: "small" }),
        work.rows.length > 1 && button("Split", () => split(row, work), { class: "small" }),
      ),
    );
    const name = [quoted(titled(work.record), "strong"), " ", muted(`work ${work.id}`)];
    return h("li", {}, h("label", { class: "check" }, tick, h("span", {}, name)), h("ul", {}, rows));
  }

  /** @param {Work} work @param {boolean} isChosen */
  function choose(work, isChosen) {
    if (isChosen) chosen.set(work.id, work);
    else chosen.delete(work.id);
    showChoice();
  }

  function showChoice() {
    for (const tick of listing.element.querySelectorAll("input")) tick.checked = chosen.has(Number(tick.value));
    const chips = [...chosen.values()].map((work) =>
      button([quoted(titled(work.record)), icon(ICONS.close)], () => choose(work, false), {
        class: "small",
        "aria-label": `Untick work ${work.id}`,
      }),
    );
    const hint = chosen.size < 2 ? "Tick one more, on any page." : chosen.size > 2 && "Merge two at a time.";
    bar.hidden = !chosen.size;
    refill(bar, box("row", chips, hint && muted(hint)), button("Merge", merge, { class: "primary", disabled: !!hint }));
  }

  async function merge() {
    const [one, other] = chosen.values();
    const consequence = [described(one), " and ", described(other), " become one work, and stay so through recrawls."];
    if (!(await confirmed("Merge these works?", consequence, "Merge"))) return;
    await attempt(async () => {
      const merged = await request("POST", `/v1/catalog/works/${one.id}/merge`, { work: other.id });
      toast(["Merged into ", described(merged), "."]);
      chosen.clear();
    });
    showChoice();
    listing.refresh();
  }

  /** @param {Row} row @param {Work} work */
  async function split({ site, url }, work) {
    const row = [quoted(url), " of ", quoted(site, "strong")];
    const consequence = [row, " leaves ", described(work), ", and stays out of it through recrawls."];
    if (!(await confirmed("Split this row off?", consequence, "Split"))) return;
    await attempt(async () => {
      toast(["It is now ", described(await request("POST", "/v1/catalog/split", { site, url })), "."]);
      choose(work, false);
    });
    listing.refresh();
  }

  showChoice();
  return box("catalog stack", card("Works", listing.element, form("row", find, search, submit("Find"))), bar);
}

/** @param {Row} row @param {Row} first */
function explain({ site, url }, first) {
  const closed = new AbortController();
  const pair = query({ site, url, other_site: first.site, other_url: first.url });
  const sites = [quoted(site, "strong"), " against ", quoted(first.site, "strong")];
  /** @type {(why: any) => Child} */
  const render = ({ score, threshold, ruling, conflict, fields }) => [
    box(
      "padded row",
      h("p", {}, sites, ` scores ${score.toFixed(2)}, and a match needs ${threshold}.`),
      ruling && badge(`${ruling} by hand`, "info"),
      conflict && badge(`the ${conflict} differs`, "warn"),
    ),
    table(
      ["Field", "#Points"],
      Object.entries(fields)
        .filter(([, { points }]) => points)
        .map(([name, { points }]) => [name.replaceAll("_", " "), `${points > 0 ? "+" : ""}${points.toFixed(1)}`]),
    ),
  ];
  const why = region(closed.signal, 0, () => get(`/v1/catalog/explain${pair}`), render);
  const dialog = openDialog("Why these are one work", box("catalog points", why.element));
  dialog.addEventListener("close", () => closed.abort());
}
