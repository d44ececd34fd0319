/** @import * as Api from "../hubbub.js" */
/** @import { Frame } from "./errors.js" */

/**
 * @typedef {object} Room Where the client is in one room.
 * @property {string} [cursor]
 * @property {boolean} [fromNode] The cursor is not one that the page supplied.
 * @property {string} [lastId]
 * @property {boolean} [gap] The next batch must say so.
 * @property {string[]} [customs] The ids of its latest custom events.
 * @property {Set<unknown>} sharers The stores that have it open, and the client itself if the page has joined it.
 * @property {Api.RoomFacts} known
 */

/** @param {Api.RoomState} state @param {{key: string, value: unknown}} event */
export function changeState(state, { key, value }) {
  const changed = { ...state, [key]: value };
  if (value === null) delete changed[key];
  return changed;
}

/** Moves the room on, and returns the batch without what the page already has. @param {Room} room @param {Frame} frame */
export function takeBatch(room, frame) {
  const { cursor, history = false, gap = false, skipped = 0 } = frame;
  /** @type {Api.RoomEvent[]} */
  let events = frame.events ?? [];
  // The history that replaces a lost cursor may overlap what the page already has.
  if (history) events = events.slice(events.findIndex(({ id }) => id === room.lastId) + 1);
  // A gift that the store has lost comes again, under its first id, when the backend retries it.
  events = events.filter(({ kind, id }) => kind !== "custom" || !room.customs?.includes(id));
  const customs = events.filter(({ kind }) => kind === "custom").map(({ id }) => id);
  if (customs.length) room.customs = [...(room.customs ?? []), ...customs].slice(-1000);
  /** @type {Api.Batch} */
  const batch = { room: frame.room, events, cursor, history, gap: gap || Boolean(room.gap), skipped };
  if (history || gap) batch.state = frame.state ?? {};
  room.known.state = events.filter((event) => event.kind === "state").reduce(changeState, batch.state ?? room.known.state ?? {});
  const lastShared = events.filter(({ kind }) => kind !== "decision" && kind !== "state").at(-1); // as in history
  Object.assign(room, { cursor, fromNode: true, gap: false, lastId: lastShared?.id ?? room.lastId });
  return batch;
}
