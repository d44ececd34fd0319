// A search as SQL, and its rows as CSV.

import { h, number, request } from "../../shared.js";

/** @import { Column, Index, Search } from "./finder.js" */
/** @typedef {{sql: string, params: unknown[]}} Query */

const MAX_EXPORT = 100_000;
const MAX_SEARCHED_TESTS = 200;

const nameOf = (/** @type {string} */ name) => `\`${name.replaceAll("`", "``")}\``;

/** @param {Query & {cursor?: string | null, page_size?: number}} query */
export const ask = (query) => request("POST", "/v1/directory/query", query);

/** @param {Index} index @param {Search} search @returns {{rows: Query, count: Query}} */
export function queriesOf(index, { words: typed, filter, sort, down }) {
  const words = typed.match(/[\p{L}\p{M}\p{N}]+/gu) ?? [];
  const texts = index.fields.filter((field) => field.type === "text").slice(0, MAX_SEARCHED_TESTS / words.length);
  const tests = filter ? [`(${filter}\n)`] : [];
  const params = [];
  if (typed) {
    const fields = texts.map((field) => nameOf(field.name)).join(", ");
    tests.push(fields ? `(_id = ? OR MATCH(${fields}) AGAINST(? IN BOOLEAN MODE))` : "_id = ?");
    params.push(typed, ...(fields ? [words.map((word) => `+${word}*`).join(" ")] : []));
  }
  const from = `FROM ${nameOf(index.name)}${tests.length ? ` WHERE ${tests.join(" AND ")}` : ""}`;
  return {
    rows: { sql: `SELECT _id, * ${from} ORDER BY NATURAL_SORT_KEY(${nameOf(sort || "_id")})${down && " DESC"}`, params },
    count: { sql: `SELECT COUNT(*) AS total ${from}`, params },
  };
}

/** A cell that a spreadsheet would run starts with an apostrophe. @param {unknown} value */
function csvCell(value) {
  if (typeof value !== "string") return String(value ?? "");
  return `"${/^(\s*[=+\-@＝＋－＠]|[\t\r\n])/.test(value) ? "'" : ""}${value.replaceAll('"', '""')}"`;
}

/** Gives the number of rows. @param {Query} query @param {string} name @param {(rows: number) => void} progress */
export async function exportCsv(query, name, progress) {
  const lines = [];
  let cursor = null;
  do {
    /** @type {{columns: Column[], rows: any[], cursor: string | null}} */
    const page = await ask({ ...query, cursor });
    if (!cursor) lines.push(page.columns.map((column) => csvCell(column.name)));
    for (const row of page.rows) lines.push(page.columns.map((column) => csvCell(row[column.name])));
    cursor = page.cursor;
    progress(lines.length - 1);
    if (cursor && lines.length > MAX_EXPORT)
      throw new Error(`there are over ${number(MAX_EXPORT)} rows: narrow the search, or use hubbub directory sql --csv`);
  } while (cursor);
  // Excel reads UTF-8 only behind a byte order mark.
  const file = new Blob(["\ufeff", ...lines.map((line) => `${line.join(",")}\r\n`)], { type: "text/csv" });
  const href = URL.createObjectURL(file);
  h("a", { href, download: `${name}.csv` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  return lines.length - 1;
}
