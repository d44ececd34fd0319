// Lines that wait for a verdict. A decided one keeps its place for as long as someone may be aiming below it.

import { heldActions } from "./actions.js";
import { isTouch } from "./aim.js";
import { fill, h, quoted } from "./dom.js";
import { attempt, toast } from "./feedback.js";
import { clock, number, sum } from "./format.js";
import { failure, loading, repeat } from "./loading.js";
import { markSlot, watchMarks } from "./marks.js";
import { badge, box, button, empty, nameOf, roomLink } from "./parts.js";

/** @import { Queue, Verdict, Waiting } from "./types.js" */

const INTERVAL = 2000;
const MAX_ROOMS = 12;
const MAX_SHOWN = 50;
const MAX_ROWS = 200; // with those that are settled
const OUTCOME_SHOWN_MS = 3000;

/** @type {WeakMap<Element, number>} */
const settledAt = new WeakMap();

/** @param {AbortSignal} signal @param {Queue} queue */
export function decisionQueue(signal, queue) {
  const list = h("ol", { class: "queue", "data-lines": "first" });
  const [problem, placeholder, count] = [box("problem"), box("placeholder", loading()), badge("", "warn")];
  const tidy = button("Clear decided", () => (sweep(), refresh()), { class: "small", disabled: true });
  /** @type {Map<string, HTMLElement>} */
  const rows = new Map();
  const refreshMarks = watchMarks(signal, list);

  async function load() {
    const began = performance.now();
    const rooms = typeof queue.rooms === "string" ? [queue.rooms] : await queue.rooms();
    const pages = await Promise.all(rooms.slice(0, MAX_ROOMS).map((room) => queue.page(room, MAX_SHOWN)));
    const waiting = pages.flatMap(({ lines }) => lines).sort((one, other) => one.at - other.at);
    const ids = new Set(waiting.map(({ event }) => event.id));
    for (const [id, row] of rows) if (!ids.has(id) && !row.ariaBusy) settle(row, "No longer waiting");
    if (maySweep()) sweep(document.activeElement);
    const added = waiting.slice(0, MAX_SHOWN).filter((line) => show(line, began));
    if (added.length) refreshMarks();
    const total = sum(pages, (page) => page.total);
    fill(count, total > 0 && `${number(total)}${rooms.length > MAX_ROOMS ? "+" : ""} waiting`);
    fill(placeholder, !rows.size && empty("Nothing is waiting", queue.hint));
    fill(problem);
    tidy.disabled = !list.querySelector(".settled");
  }

  /** Says whether it made a row. @param {Waiting} line @param {number} askedAt */
  function show(line, askedAt) {
    const old = rows.get(line.event.id);
    // A store that fails over can lose a decision, and the line then waits again.
    const isBack = old && (settledAt.get(old) ?? Infinity) < askedAt;
    if (old && !isBack) {
      const [shown, why] = [old.querySelector(".why"), box("row why", line.why)];
      if (shown?.textContent !== why.textContent) shown?.replaceWith(why);
    }
    if (old ? !isBack : rows.size >= MAX_ROWS) return false;
    const row = rowOf(line, queue, () => (refresh(), refreshMarks()));
    if (old) old.replaceWith(row);
    else list.append(row);
    return rows.set(line.event.id, row);
  }

  function maySweep() {
    if (!isTouch()) return !list.matches(":hover");
    const isOld = (/** @type {Element} */ row) => performance.now() - (settledAt.get(row) ?? Infinity) > OUTCOME_SHOWN_MS;
    return rows.size >= MAX_ROWS || [...rows.values()].every(isOld);
  }

  /** @param {Element | null} [spared] */
  function sweep(spared = null) {
    for (const [id, row] of rows) {
      if (!settledAt.has(row) || row.ariaBusy || row.contains(spared)) continue;
      row.remove();
      rows.delete(id);
    }
  }

  const refresh = repeat(signal, INTERVAL, load, (error) => {
    fill(problem, failure(error, refresh));
    fill(placeholder);
  });
  return { element: box("waiting", placeholder, list, problem), tools: box("row", count, tidy) };
}

/** @param {HTMLElement} row @param {string} outcome */
function settle(row, outcome, tone = "") {
  if (settledAt.has(row)) return;
  if (row.contains(document.activeElement)) row.focus({ preventScroll: true });
  settledAt.set(row, performance.now());
  row.style.minHeight = `${row.getBoundingClientRect().height}px`;
  row.classList.add("settled");
  row.querySelector(".verdicts")?.replaceChildren(badge(outcome, tone));
}

/** @param {Waiting} line @param {Queue} queue @param {() => void} refresh */
function rowOf(line, { verdicts, rooms }, refresh) {
  const { event, room } = line;

  /** @param {Verdict} verdict @param {MouseEvent} click */
  async function decide({ act, done, tone }, click) {
    if (row.ariaBusy || click.detail > 1) return;
    row.ariaBusy = "true";
    const byKeyboard = !click.detail;
    if (byKeyboard) nextWaiting(row)?.focus();
    await attempt(async () => {
      try {
        if ((await act(line)) !== false) settle(row, done, tone);
      } catch (error) {
        if (Object(error).code !== "not_waiting") throw error;
        settle(row, "Another moderator was first", "warn");
        toast("Another moderator had already decided on that line.", { tone: "warn" });
      }
    });
    if (!byKeyboard) row.blur();
    row.ariaBusy = null;
    refresh();
  }

  const others = heldActions().map(({ label, key, act }) =>
    button(label, (click) => click.detail < 2 && attempt(async () => act({ room, line: event })).then(refresh), {
      class: "small quiet",
      "aria-keyshortcuts": key,
    }),
  );
  const place = typeof rooms !== "string" && roomLink(room);
  /** @type {HTMLElement} */
  const row = h(
    "li",
    { tabindex: -1, "data-id": event.id },
    box(
      "said",
      box("row byline", nameOf(event), markSlot(room, event.user), place, h("time", {}, clock(event.at))),
      quoted(event.text, "text"),
      box("row why", line.why),
    ),
    box(
      "row verdicts",
      verdicts.map((verdict) =>
        button(verdict.label, (click) => decide(verdict, click), {
          class: `small ${verdict.tone}`,
          "aria-keyshortcuts": verdict.key,
        }),
      ),
      others,
    ),
  );
  return row;
}

/** @param {Element} row */
function nextWaiting(row) {
  let next = row.nextElementSibling;
  while (next && settledAt.has(next)) next = next.nextElementSibling;
  return /** @type {HTMLElement | null} */ (next);
}
