// Lines that a filter has held for a moderator.

import { get, path, query, request } from "../api.js";
import { h, quoted } from "../dom.js";
import { confirmed } from "../feedback.js";
import { spaced } from "../format.js";
import { marksOf } from "../marks.js";
import { card, causeList, heading, muted, senderOf } from "../parts.js";
import { decisionQueue } from "../queue.js";

/** @import { Held, Queue, Room, Visit, Waiting } from "../types.js" */

/** @param {Visit} visit */
export function showHeld({ signal }) {
  const queue = holdQueue(signal, longestQueues);
  return [heading("Hold queue", "Lines that a filter has held, oldest first."), card("Waiting", queue.element, queue.tools)];
}

async function longestQueues() {
  /** @type {{rooms: Room[]}} */
  const { rooms } = await get("/v1/rooms");
  return rooms
    .filter(({ held }) => held)
    .sort((one, other) => other.held - one.held)
    .map(({ room }) => room);
}

/** @param {AbortSignal} signal @param {Queue["rooms"]} rooms */
export const holdQueue = (signal, rooms) =>
  decisionQueue(signal, {
    rooms,
    page,
    hint: "Lines that a filter holds appear here.",
    verdicts: [
      { label: "Approve", key: "a", tone: "good", done: "Approved", act: approve },
      { label: "Refuse", key: "r", tone: "bad", done: "Refused", act: (line) => decide(line, "refuse") },
    ],
  });

/** @type {Queue["page"]} */
async function page(room, limit) {
  /** @type {{held: Held[], total: number}} */
  const { held, total } = await get(path`/v1/rooms/${room}/held` + query({ limit }));
  const lines = held.map(({ event, causes, filter, reason }) => {
    const why = causes.length ? causeList(causes) : muted(`${filter}: ${spaced(reason)}`);
    return { room, event, at: event.at, why };
  });
  return { lines, total };
}

/** @param {Waiting} line @param {string} verdict */
const decide = ({ room, event }, verdict) => request("POST", path`/v1/rooms/${room}/held/${event.id}/${verdict}`);

/** The sender is looked up again, since a colleague may have banned them a moment ago. @param {Waiting} line */
async function approve(line) {
  const marks = (await marksOf(line.room, [line.event.user])).map(({ label }) => label).join(" and ");
  const warning = [senderOf(line.event), ` is ${marks}. The line is:`, h("br"), quoted(line.event.text)];
  if (marks && !(await confirmed("Approve it all the same?", warning, "Approve"))) return false;
  return decide(line, "approve");
}
