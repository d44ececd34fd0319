// The queue of reported lines: a view for all rooms, and a card in each.

import { badge, card, decisionQueue, get, heading, muted, path, plural, query, quoted, request } from "../../shared.js";

/** @import { Additions, Line, Queue, Visit, Waiting } from "../../types.js" */
/** @typedef {{event: Line, at: number, count: number, reports: {source?: string, reason?: string}[]}} Reported */

const FLAG = "M5 17.5v-14h10.5l-2.5 4 2.5 4H5";
const MAX_REASONS = 3;
const MAX_REASON = 120;

/** @returns {Promise<{room: string, waiting: number}[]>} */
const queues = async () => (await get("/v1/reports")).rooms;
const count = async () => (await queues()).reduce((total, { waiting }) => total + waiting, 0);

/** @type {Additions["views"]} */
export const views = [{ order: 35, path: "reports", title: "Reports", icon: FLAG, key: "f", count, show }];

/** @type {Additions["roomCards"]} */
export const roomCards = [
  {
    order: 15,
    title: "Reports",
    show({ room, signal, tools }) {
      const queue = reportQueue(signal, room);
      tools.append(queue.tools);
      return queue.element;
    },
  },
];

/** @param {Visit} visit */
function show({ signal }) {
  const queue = reportQueue(signal, async () => (await queues()).map(({ room }) => room));
  return [
    heading("Reports", "Lines that viewers or filters have reported, oldest first. They stay in the chat until you delete them."),
    card("Waiting", queue.element, queue.tools),
  ];
}

/** @type {(verdict: string) => (line: Waiting) => Promise<unknown>} */
const settle = (verdict) => (line) => request("POST", path`/v1/rooms/${line.room}/reports/${line.event.id}/${verdict}`);

/** @param {AbortSignal} signal @param {Queue["rooms"]} rooms */
const reportQueue = (signal, rooms) =>
  decisionQueue(signal, {
    rooms,
    page,
    hint: "Lines that are reported appear here.",
    verdicts: [
      { label: "Delete", key: "d", tone: "bad", done: "Deleted", act: settle("uphold") },
      { label: "Dismiss", key: "x", tone: "", done: "Dismissed", act: settle("dismiss") },
    ],
  });

/** @type {Queue["page"]} */
async function page(room, limit) {
  /** @type {{reports: Reported[], total: number}} */
  const { reports, total } = await get(path`/v1/rooms/${room}/reports` + query({ limit }));
  return { total, lines: reports.map((line) => ({ room, event: line.event, at: line.at, why: reasonsOf(line) })) };
}

/** @param {Reported} line */
function reasonsOf({ count, reports }) {
  const given = reports.map(({ source, reason }) => [source, reason].filter(Boolean).join(": "));
  const reasons = [...new Set(given.filter(Boolean))];
  const short = (/** @type {string} */ text) => (text.length > MAX_REASON ? `${text.slice(0, MAX_REASON)}…` : text);
  return [
    badge(plural(count, "report"), count > 1 ? "bad" : "warn"),
    reasons.slice(0, MAX_REASONS).map((reason) => quoted(short(reason), "rule")),
    reasons.length > MAX_REASONS && muted(`and ${reasons.length - MAX_REASONS} more`),
  ];
}
