// Lines that wait for a moderator. A settled one keeps its place while the pointer is on the queue.

import { heldActions } from "../actions.js";
import { get, path, query, request } from "../api.js";
import { fill, h, quoted } from "../dom.js";
import { attempt, toast } from "../feedback.js";
import { clock, number, spaced, sum } from "../format.js";
import { failure, loading, repeat } from "../loading.js";
import { badge, box, button, card, causeList, empty, heading, muted, nameOf, roomLink } from "../parts.js";

/** @import { Held, Room, Visit } from "../types.js" */

const INTERVAL = 2000;
const MAX_ROOMS = 12;
const MAX_SHOWN = 50;
const MAX_ROWS = 200; // with those that are settled

/** @param {Visit} visit */
export function showHeld({ signal }) {
  async function longestQueues() {
    /** @type {{rooms: Room[]}} */
    const { rooms } = await get("/v1/rooms");
    return rooms
      .filter(({ held }) => held)
      .sort((one, other) => other.held - one.held)
      .map(({ room }) => room);
  }
  const queue = holdQueue(signal, longestQueues, true);
  return [
    heading("Hold queue", "Oldest first. Press j to choose a line, then a to approve or r to refuse."),
    card("Waiting", queue.element, queue.count),
  ];
}

/** @param {AbortSignal} signal @param {() => Promise<string[]>} findRooms @param {boolean} namesRooms */
export function holdQueue(signal, findRooms, namesRooms) {
  const list = h("ol", { class: "queue", "data-lines": "first" });
  const [problem, placeholder, count] = [box("problem"), box("placeholder", loading()), badge("", "warn")];
  /** @type {Map<string, HTMLElement>} */
  const rows = new Map();

  async function load() {
    const rooms = await findRooms();
    /** @type {{held: Held[], total: number}[]} */
    const pages = await Promise.all(
      rooms.slice(0, MAX_ROOMS).map((room) => get(path`/v1/rooms/${room}/held` + query({ limit: MAX_SHOWN }))),
    );
    const waiting = pages.flatMap(({ held }, index) => held.map((line) => ({ ...line, room: rooms[index] })));
    const ids = new Set(waiting.map(({ event }) => event.id));
    for (const [id, row] of rows) if (!ids.has(id) && !row.ariaBusy) settle(row, "No longer waiting");
    if (!list.matches(":hover") || !matchMedia("(hover: hover)").matches) sweep(ids);
    for (const line of waiting.sort((one, other) => one.event.at - other.event.at).slice(0, MAX_SHOWN)) {
      if (rows.has(line.event.id) || rows.size >= MAX_ROWS) continue;
      rows.set(line.event.id, list.appendChild(heldRow(line, namesRooms, refresh)));
    }
    const total = sum(pages, (page) => page.total);
    fill(count, total > 0 && `${number(total)}${rooms.length > MAX_ROOMS ? "+" : ""} waiting`);
    fill(placeholder, !rows.size && empty("Nothing is waiting", "Lines that a filter holds appear here."));
    fill(problem);
  }

  /** @param {Set<string>} waiting */
  function sweep(waiting) {
    for (const [id, row] of rows) {
      if (waiting.has(id) || row.ariaBusy || row.contains(document.activeElement)) continue;
      row.remove();
      rows.delete(id);
    }
  }

  const refresh = repeat(signal, INTERVAL, load, (error) => {
    fill(problem, failure(error, refresh));
    fill(placeholder);
  });
  return { element: [placeholder, list, problem], count };
}

/** @param {HTMLElement} row @param {string} outcome */
function settle(row, outcome, tone = "") {
  if (row.classList.contains("settled")) return;
  if (row.contains(document.activeElement)) row.focus({ preventScroll: true });
  row.classList.add("settled");
  row.querySelector(".verdicts")?.replaceChildren(badge(outcome, tone));
}

/** @param {Held} held @param {boolean} namesRoom @param {() => void} refresh */
function heldRow({ event, room, filter, reason, causes }, namesRoom, refresh) {
  /** @param {"approve" | "refuse"} verdict @param {MouseEvent} click */
  async function decide(verdict, click) {
    if (row.ariaBusy) return;
    row.ariaBusy = "true";
    const byKeyboard = !click.detail;
    if (byKeyboard) nextWaiting(row)?.focus();
    await attempt(async () => {
      try {
        await request("POST", path`/v1/rooms/${room}/held/${event.id}/${verdict}`);
        if (verdict === "approve") settle(row, "Approved", "good");
        else settle(row, "Refused", "bad");
      } catch (error) {
        if (Object(error).status !== 409) throw error;
        settle(row, "Another moderator was first", "warn");
        toast("Another moderator had already decided on that line.", { tone: "warn" });
      }
    });
    if (!byKeyboard) row.blur();
    row.ariaBusy = null;
    refresh();
  }

  /** @type {HTMLElement} */
  const row = h(
    "li",
    { tabindex: -1 },
    box(
      "said",
      box("row", nameOf(event), namesRoom && roomLink(room), h("time", {}, clock(event.at))),
      quoted(event.text, "text"),
      box("row why", causes.length ? causeList(causes) : muted(`${filter}: ${spaced(reason)}`)),
    ),
    box(
      "row verdicts",
      button("Approve", (click) => decide("approve", click), { class: "small good", "aria-keyshortcuts": "a" }),
      button("Refuse", (click) => decide("refuse", click), { class: "small bad", "aria-keyshortcuts": "r" }),
      heldActions().map(({ label, key, act }) =>
        button(label, () => attempt(async () => act({ room, line: event })), {
          class: "small quiet",
          "aria-keyshortcuts": key,
        }),
      ),
    ),
  );
  return row;
}

/** @param {Element} row */
function nextWaiting(row) {
  let next = row.nextElementSibling;
  while (next?.classList.contains("settled")) next = next.nextElementSibling;
  return /** @type {HTMLElement | null} */ (next);
}
