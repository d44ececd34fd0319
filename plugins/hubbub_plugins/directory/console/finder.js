// Searches, sorts and pages one index. The search is kept in the address, so a reload or a link shows it again.

import {
  attempt,
  box,
  button,
  empty,
  field,
  fill,
  form,
  h,
  input,
  number,
  paged,
  plural,
  query,
  quoted,
  select,
  submit,
  toast,
} from "../../shared.js";
import { ask, exportCsv, queriesOf } from "./queries.js";

/** @typedef {{name: string, type: string}} Column */
/** @typedef {{name: string, fields: Column[], queues: any[]}} Index */
/** @typedef {{index: string, words: string, filter: string, sort: string, down: string}} Search */

export const PATH = "plugins/directory/directory";
const PAGE_SIZE = 25;
const EXACT = new Intl.NumberFormat(undefined, { maximumSignificantDigits: 21 });

/** Every digit, and no separator in a year. @param {number} value */
const exact = (value) =>
  String(value).includes("e") || (Number.isInteger(value) && Math.abs(value) < 10_000) ? String(value) : EXACT.format(value);

/** @param {AbortSignal} signal @param {Index[]} indexes @param {URLSearchParams} address */
export function finder(signal, indexes, address) {
  const indexOf = (/** @type {string | null} */ name) => indexes.find((each) => each.name === name) ?? indexes[0];
  const [typed, filter, sort, down] = ["words", "filter", "sort", "down"].map((name) => address.get(name) ?? "");
  /** @type {Search} */
  let search = { index: indexOf(address.get("index")).name, words: typed, filter, sort, down: down && "1" };
  if (!indexOf(search.index).fields.some(({ name }) => name === sort)) search.sort = "";
  let total = 0;

  const choice = select(indexes.map(({ name }) => [name, name]));
  const words = input({ type: "search", placeholder: "Words, or an id", value: typed });
  const condition = input({ placeholder: "Followers > 1000", value: filter });
  choice.value = search.index;
  choice.onchange = () => {
    condition.value = "";
    find({ sort: "", down: "" });
  };

  /** @param {Partial<Search>} [changes] */
  function find(changes) {
    search = { ...search, index: choice.value, words: words.value.trim(), filter: condition.value.trim(), ...changes };
    history.replaceState(null, "", `#/${PATH}${query(search)}`);
    listing.restart();
  }

  /** @param {string} cursor */
  async function load(cursor) {
    const [asked, { rows, count }] = [search, queriesOf(indexOf(search.index), search)];
    const [page, counted] = await Promise.all([ask({ ...rows, cursor, page_size: PAGE_SIZE }), !cursor && ask(count)]);
    if (counted) total = counted.rows[0].total;
    return { asked, total, columns: page.columns, rows: page.rows, incomplete: page.incomplete, next: page.cursor };
  }

  /** @param {Search} asked */
  function exportButton(asked) {
    const save = button("Export CSV", async () => {
      save.disabled = true;
      const progress = (/** @type {number} */ rows) => fill(save, `Exporting: ${number(rows)}`);
      const run = () => exportCsv(queriesOf(indexOf(asked.index), asked).rows, asked.index, progress);
      await attempt(async () => toast(`Exported ${plural(await run(), "row")}.`));
      fill(save, "Export CSV");
      save.disabled = false;
    });
    return save;
  }

  const listing = paged(signal, load, ({ asked, total, columns, rows, incomplete }) => [
    incomplete && box("padded", box("callout warn", lossInWords(incomplete))),
    rows.length
      ? [box("row spread padded", h("output", {}, plural(total, "row")), exportButton(asked)), grid(columns, rows, asked, find)]
      : empty("Nothing matches"),
  ]);
  const controls = [field("Index", choice), field("Search", words), field("Filter", condition), submit("Search")];
  return [form("fields padded", () => find(), controls), listing.element];
}

/** @param {string[]} sources */
const lossInWords = (sources) => [
  "This index has lost some of the data from ",
  quoted(sources.join(", "), "strong"),
  ". The catalogue and the gateway send theirs again by themselves. For another source, run ",
  h("code", {}, "hubbub directory reconcile --repair"),
  ".",
];

/**
 * It stays a table on a phone, where the console's own would hide the headings that sort it.
 * @param {Column[]} columns @param {any[]} rows @param {Search} asked @param {(order: Partial<Search>) => void} reorder
 */
function grid(columns, rows, asked, reorder) {
  const classOf = (/** @type {Column} */ { type }) => type === "number" && "number";
  const head = columns.map((column) => {
    const { name, type } = column;
    const isSorted = name === (asked.sort || "_id");
    const down = isSorted ? !asked.down : type === "number" || type === "date";
    const arrow = isSorted && (asked.down ? " ↓" : " ↑");
    const sorter = button([name, arrow], () => reorder({ sort: name === "_id" ? "" : name, down: down ? "1" : "" }), { "aria-label": name });
    return h("th", { scope: "col", class: classOf(column), "aria-sort": isSorted && (asked.down ? "descending" : "ascending") }, sorter);
  });
  /** @type {(column: Column, value: unknown) => HTMLElement} */
  function cellOf(column, value) {
    const text = typeof value === "number" ? exact(value) : String(value ?? "");
    return h("td", { class: classOf(column), title: text }, quoted(text));
  }
  const body = rows.map((row) => h("tr", {}, columns.map((column) => cellOf(column, row[column.name]))));
  const whole = h("table", { "aria-label": "Results" }, h("thead", {}, h("tr", {}, head)), h("tbody", {}, body));
  const scroller = h("div", { class: "grid", tabindex: 0 }, whole);
  const scrolled = document.querySelector(".directory .grid")?.scrollLeft ?? 0;
  queueMicrotask(() => scroller.scrollTo(scrolled, 0)); // once it has replaced the last one
  return scroller;
}
