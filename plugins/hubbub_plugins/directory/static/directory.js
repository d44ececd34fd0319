// The console's page: search, sort, page and export; each source's lag; the slow queries.

/**
 * @typedef {(method: string, path: string, body?: unknown) => Promise<any>} Request
 * @typedef {{name: string, type: string}} Column
 * @typedef {{name: string, fields: Column[], queues: any[], rate: number, rebuild: any}} Index
 * @typedef {{sql: string, params: unknown[]}} Query
 */

export const title = "Directory";

const PAGE_SIZE = 25;
const MAX_EXPORT = 100_000;
const MAX_SEARCHED_TESTS = 200;
const REFRESH_MS = 3000;
const ROW = { display: "flex", flexWrap: "wrap", alignItems: "center", gap: "8px" };
const MUTED = { color: "GrayText" };

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Record<string, any>} fields @param {(Node | string)[]} children
 */
function make(tag, { style, ...fields } = {}, ...children) {
  const element = Object.assign(document.createElement(tag), fields);
  Object.assign(element.style, style);
  element.append(...children);
  return /** @type {HTMLElementTagNameMap[Tag]} */ (element);
}

/** @param {unknown} value */
function cell(value) {
  const style = { paddingInline: "10px", whiteSpace: "nowrap" };
  if (typeof value === "number") {
    const text = value.toLocaleString(undefined, { maximumFractionDigits: 3 });
    return make("td", { title: value, style: { ...style, textAlign: "end" } }, text);
  }
  const text = value instanceof Node ? value : String(value ?? "");
  const clipped = { maxWidth: "34em", overflow: "hidden", textOverflow: "ellipsis" };
  return make("td", { style }, make("bdi", { title: value instanceof Node ? "" : text, style: clipped }, text));
}

/** @param {string} label @param {(Node | string)[]} header @param {unknown[][]} rows @param {string} empty */
function table(label, header, rows, empty) {
  if (!rows.length) return make("p", { style: MUTED }, empty);
  const head = header.map((name, at) => {
    const textAlign = rows.some((row) => typeof row[at] === "number") ? "end" : "start";
    return make("th", { scope: "col", style: { paddingInline: "10px", textAlign } }, name);
  });
  const body = make("tbody", {}, ...rows.map((row) => make("tr", {}, ...row.map(cell))));
  const whole = make("table", { ariaLabel: label }, make("thead", {}, make("tr", {}, ...head)), body);
  return make("div", { tabIndex: 0, style: { overflowX: "auto" } }, whole);
}

/** @param {string} name */
const quoted = (name) => `\`${name.replaceAll("`", "``")}\``;

/** A cell that a spreadsheet would run starts with an apostrophe. @param {unknown} value */
function csvCell(value) {
  if (typeof value !== "string") return String(value ?? "");
  return `"${/^(\s*[=+\-@＝＋－＠]|[\t\r\n])/.test(value) ? "'" : ""}${value.replaceAll('"', '""')}"`;
}

/** @param {Request} request @param {Query} query @param {string} name @param {(text: string) => void} tell */
async function exportCsv(request, query, name, tell) {
  const lines = [];
  let cursor = null;
  do {
    /** @type {{columns: Column[], rows: any[], cursor: string | null}} */
    const page = await request("POST", "/v1/directory/query", { ...query, cursor });
    if (!cursor) lines.push(page.columns.map((column) => csvCell(column.name)));
    for (const row of page.rows) lines.push(page.columns.map((column) => csvCell(row[column.name])));
    cursor = page.cursor;
    tell(`Exporting: ${(lines.length - 1).toLocaleString()} rows`);
    if (cursor && lines.length > MAX_EXPORT)
      throw new Error(`over ${MAX_EXPORT.toLocaleString()} rows: narrow it, or use hubbub directory sql --csv`);
  } while (cursor);
  // Excel reads UTF-8 only behind a byte order mark.
  const file = new Blob(["\ufeff", ...lines.map((line) => `${line.join(",")}\r\n`)], { type: "text/csv" });
  const href = URL.createObjectURL(file);
  make("a", { href, download: `${name}.csv` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  tell(`Exported ${(lines.length - 1).toLocaleString()} rows`);
}

/** @param {Index} index @param {string} search @param {string} filter @returns {Query} */
function matching(index, search, filter) {
  const words = search.match(/[\p{L}\p{M}\p{N}]+/gu) ?? [];
  const texts = index.fields.filter((field) => field.type === "text").slice(0, MAX_SEARCHED_TESTS / words.length);
  const tests = filter.trim() ? [`(${filter}\n)`] : [];
  const params = [];
  if (search.trim()) {
    const fields = texts.map((field) => quoted(field.name)).join(", ");
    tests.push(fields ? `(_id = ? OR MATCH(${fields}) AGAINST(? IN BOOLEAN MODE))` : "_id = ?");
    params.push(search.trim(), ...(fields ? [words.map((word) => `+${word}*`).join(" ")] : []));
  }
  return { sql: `FROM ${quoted(index.name)}${tests.length ? ` WHERE ${tests.join(" AND ")}` : ""}`, params };
}

/** @param {Request} request @param {Index[]} indexes */
function finder(request, indexes) {
  const choice = make("select", { ariaLabel: "Index" }, ...indexes.map(({ name }) => make("option", {}, name)));
  const search = make("input", { type: "search", ariaLabel: "Search", placeholder: "Words, or an id" });
  const filter = make("input", { ariaLabel: "Filter", placeholder: "Filter: `Followers` > 1000 AND live" });
  Object.assign(search.style, { flex: "1 1 180px" });
  Object.assign(filter.style, { flex: "2 1 260px" });
  const results = make("div");
  const status = make("output", { style: { flex: "1 1 200px", overflowWrap: "anywhere" } });
  const previous = make("button", { onclick: () => turnTo(cursors.length - 3) }, "Previous");
  const next = make("button", { onclick: () => turnTo(cursors.length - 1) }, "Next");
  const save = make("button", { onclick: download }, "Export CSV");
  /** @param {string} text */
  const tell = (text) => void (status.textContent = text);
  let sort = { name: "_id", descending: false };
  /** @type {Query} */
  let query;
  /** The cursor of each page up to the next one. @type {(string | null)[]} */
  let cursors = [];
  let total = 0;
  let latest = 0;

  async function find() {
    const { sql, params } = matching(indexes[choice.selectedIndex], search.value, filter.value);
    query = { sql: `SELECT _id, * ${sql} ORDER BY ${quoted(sort.name)}${sort.descending ? " DESC" : ""}`, params };
    cursors = [null];
    await turnTo(0, { sql: `SELECT COUNT(*) AS total ${sql}`, params });
  }

  /** @param {number} number @param {Query} [count] */
  async function turnTo(number, count) {
    const turn = ++latest;
    previous.disabled = next.disabled = save.disabled = true;
    try {
      const [page, counted] = await Promise.all([
        request("POST", "/v1/directory/query", { ...query, cursor: cursors[number], page_size: PAGE_SIZE }),
        count && request("POST", "/v1/directory/query", count),
      ]);
      if (turn !== latest) return;
      total = counted?.rows[0].total ?? total;
      cursors = [...cursors.slice(0, number + 1), page.cursor];
      draw(page.columns, page.rows);
      tell(`Page ${number + 1} · ${total.toLocaleString()} in all`);
      [previous.disabled, next.disabled, save.disabled] = [!number, !page.cursor, false];
    } catch (error) {
      if (turn !== latest) return;
      results.replaceChildren();
      tell(/** @type {Error} */ (error).message);
    }
  }

  /** @param {Column[]} columns @param {any[]} rows */
  function draw(columns, rows) {
    const scrolled = results.firstElementChild?.scrollLeft ?? 0;
    const focused = document.activeElement?.getAttribute("name");
    const header = columns.map(({ name, type }) => {
      const arrow = name === sort.name ? (sort.descending ? " ↓" : " ↑") : "";
      const onclick = () => {
        sort = { name, descending: arrow ? !sort.descending : type === "number" || type === "date" };
        find();
      };
      const style = { border: "0", padding: "0", minHeight: "0", background: "none" };
      return make("button", { name, onclick, style, title: `Sort by this ${type}` }, name + arrow);
    });
    const values = rows.map((row) => columns.map(({ name }) => row[name]));
    results.replaceChildren(table("Results", header, values, "Nothing matches."));
    header.find((button) => button.name === focused)?.focus();
    results.firstElementChild?.scrollTo(scrolled, 0);
  }

  async function download() {
    save.disabled = true;
    await exportCsv(request, query, choice.value, tell).catch((error) => tell(error.message));
    save.disabled = false;
  }

  choice.onchange = () => {
    sort = { name: "_id", descending: false };
    filter.value = "";
    find();
  };
  const form = make("form", { style: ROW }, choice, search, filter, make("button", {}, "Search"));
  form.onsubmit = (event) => {
    event.preventDefault();
    find();
  };
  find();
  return [form, make("div", { style: ROW }, status, previous, next, save), results];
}

/** @param {Request} request */
async function describeWork(request) {
  const paths = ["/v1/directory", "/v1/directory/slow?limit=10", "/v1/directory/report"];
  const [state, slow, report] = await Promise.all(paths.map((path) => request("GET", path)));
  const queues = state.indexes.flatMap((/** @type {Index} */ index) =>
    index.queues.map(({ source, lag, pending, written, dead, problem }) => {
      const { rate } = state.sources.find((/** @type {any} */ each) => each.name === source);
      return [source, index.name, lag, pending, written, dead, rate || null, problem];
    }),
  );
  /** @param {string} sql */
  const code = (sql) => make("code", { title: sql }, sql);
  const queries = slow.queries.map((/** @type {any} */ query) => [
    ...[new Date(query.at).toLocaleString(), query.ms, query.caller, query.request_id],
    ...[code(query.sql), query.error],
  ]);
  const shapes = report.shapes
    .slice(0, 10)
    .map((/** @type {any} */ each) => [code(each.shape), each.count, each.slow, each.mean_ms, each.max_ms]);
  return /** @type {[string, string, unknown[][]][]} */ ([
    ["Sources", "Source,Index,Lag (s),Queued,Written,Dead letters,Limit a second,Problem", queues],
    ["Slow queries", "When,Took (ms),Caller,Request,SQL,Error", queries],
    ["Today's queries by shape", "Shape,Count,Slow,Mean (ms),Longest (ms)", shapes],
  ]);
}

/** @param {HTMLElement} root @param {{request: Request, signal: AbortSignal}} tools */
export async function show(root, { request, signal }) {
  /** @type {{indexes: Index[]}} */
  const { indexes } = await request("GET", "/v1/directory");
  const stack = { display: "grid", gridTemplateColumns: "minmax(0, 1fr)", gap: "14px", width: "100%" };
  const work = make("div", { style: stack });
  const problem = make("p", { role: "alert" });
  const none = make("p", { style: MUTED }, "There is no index yet. Make one with hubbub directory load.");
  root.append(make("div", { style: stack }, ...(indexes.length ? finder(request, indexes) : [none]), work, problem));

  async function refresh() {
    try {
      for (const [at, [name, header, rows]] of (await describeWork(request)).entries()) {
        const heading = make("h2", { style: { marginTop: "14px" } }, name);
        const fresh = make("section", { style: stack }, heading, table(name, header.split(","), rows, "None yet."));
        // One that is unchanged keeps its scrolling and its selected text.
        const shown = work.children[at];
        if (!shown) work.append(fresh);
        else if (shown.textContent !== fresh.textContent) shown.replaceWith(fresh);
      }
      problem.textContent = "";
    } catch (error) {
      problem.textContent = `These figures are out of date: ${/** @type {Error} */ (error).message}`;
    }
  }
  const timer = setInterval(() => (signal.aborted ? clearInterval(timer) : document.hidden || refresh()), REFRESH_MS);
  await refresh();
}
