// Asks a room's history what its live events have left in doubt.

/** @import * as Api from "../hubbub.js" */
/** @typedef {(before: string | undefined, limit: number) => ReturnType<Api.Client["earlier"]>} ReadPage */

const PAGE = 200;
const MAX_PAGES = 4;

/**
 * The ids that history vouches for. A line that it cannot reach is not among them.
 * @param {ReadPage} read @param {Api.Line[]} lines Oldest first.
 */
export async function stillStanding(read, lines) {
  /** @type {Set<string | undefined>} */
  const standing = new Set();
  for (let pages = 0, before; lines.length && pages < MAX_PAGES; pages++) {
    /** @type {Awaited<ReturnType<ReadPage>>} */
    const { events, more } = await read(before, PAGE).catch(() => ({ events: [], more: false }));
    for (const { id } of events) standing.add(id);
    const oldest = events.at(0);
    if (!more || !oldest) break;
    const reached = lines.some(({ id }) => id === oldest.id);
    lines = lines.filter(({ id, at }) => !standing.has(id) && at <= oldest.at);
    // A long gap is leapt, at the cost of the line that marks its far side.
    before = reached ? oldest.id : lines.pop()?.id;
  }
  return standing;
}

/**
 * A user's lines since a time, and whether history surely reaches back that far.
 * @param {ReadPage} read @param {string | undefined} user @param {number} since
 */
export async function linesSince(read, user, since) {
  /** @type {Api.RoomEvent[]} */
  const found = [];
  for (let pages = 0, before; pages < MAX_PAGES; pages++) {
    /** @type {Awaited<ReturnType<ReadPage>>} */
    const { events, more } = await read(before, PAGE);
    found.unshift(...events.filter((event) => event.kind === "chat" && event.user === user && event.at >= since));
    // A history of several pages may end because it was trimmed.
    if (events[0]?.at < since || !more) return { found, complete: events[0]?.at < since || !pages };
    before = events[0].id;
  }
  return { found, complete: false };
}
