// Shows a room's lines when the picture reaches them, on any player. docs/danmaku.md describes it.

import { commentOf } from "./comment.js";
import { Replay } from "./replay.js";
import { DATED, Schedule } from "./schedule.js";

/** @import { Comment, Mode, RoomEvent } from "./comment.js" */
/** @import { Source } from "./replay.js" */
/** @import { Show } from "./schedule.js" */

// A line older than this is catching up after a lost connection, and is not shown out of its turn.
const FRESH_MS = 5000;

/**
 * @typedef {{status: string, reason?: string, retry_after?: number}} Receipt
 * @typedef {{room: string, events: RoomEvent[], history?: boolean}} Batch
 * @typedef {() => number | null} Clock Seconds on the video's timeline, or null if viewers share none.
 *
 * @typedef {object} Chat As much of the browser client as is used.
 * @property {(type: "batch", listener: (batch: Batch) => void) => () => void} on
 * @property {(room: string) => void} join
 * @property {(room: string, text: string, data: Record<string, unknown>) => Promise<Receipt>} send
 * @property {() => number} now
 * @property {{id: string} | null} user
 *
 * @typedef {object} Options
 * @property {string} room
 * @property {Chat} [chat] Without it, only the archive is shown and nothing can be sent.
 * @property {boolean | Source} [archive] Also show the archive's lines.
 * @property {Clock} [clock]
 * @property {number} [late] The seconds by which a new comment may have missed its moment and still be shown.
 * @property {boolean} [atEdge] On a live stream, send comments for the live edge, which no viewer has passed.
 */

/** @param {Options & {clock: Clock, show: Show}} options */
export function followComments({ room, chat, archive, clock, show, late = 30, atEdge = false }) {
  let closed = false;
  const schedule = new Schedule((comment) => (closed || document.hidden ? undefined : show(comment)), late);
  const replay = archive && new Replay(room, archive === true ? {} : archive, add);

  function advance() {
    const now = clock();
    schedule.advance(now);
    if (replay && now !== null) replay.advance(now);
  }

  /** @param {RoomEvent[]} events @param {boolean} live Whether they have just come from the room. */
  function add(events, live = false) {
    if (closed) return;
    schedule.advance(clock());
    /** @type {[Comment[], Comment[]]} */
    let [older, fresh] = [[], []];
    for (const event of events) {
      const comment = commentOf(event, chat?.user?.id);
      if (comment) (live && (chat ?? Date).now() - event.at < FRESH_MS ? fresh : older).push(comment);
      if (event.kind !== "delete") continue;
      const covers = (/** @type {Comment} */ { id, user }) => id === event.target || user === event.user;
      schedule.remove(covers);
      [older, fresh] = [older, fresh].map((comments) => comments.filter((each) => !covers(each)));
    }
    schedule.add(older, false);
    schedule.add(fresh, true);
  }

  function onFrame() {
    if (closed) return;
    requestAnimationFrame(onFrame);
    advance();
  }

  const unlisten = chat?.on("batch", (batch) => batch.room === room && add(batch.events, !batch.history));
  chat?.join(room);
  onFrame();

  return {
    add,
    /** Sends a comment on the moment that the viewer sees. @param {string} text @param {{color?: string, mode?: Mode}} [data] */
    async send(text, data = {}) {
      if (!chat) throw new Error("this replay takes no comments");
      const now = clock();
      const timed = now !== null && !(atEdge && now >= DATED);
      return chat.send(room, text, timed ? { time: Math.round(now * 1000) / 1000, ...data } : data);
    },
    close() {
      closed = true;
      unlisten?.();
    },
  };
}

/**
 * The date of the picture if the stream has dates, and otherwise the position in the video.
 * @param {HTMLMediaElement & {getStartDate?: () => Date}} video
 * @param {{playingDate: Date | null, latestLevelDetails?: {live: boolean} | null} | null} [hls] Its hls.js, if any.
 */
export function videoTime(video, hls) {
  const date = hls ? hls.playingDate?.getTime() : Number(video.getStartDate?.()) + video.currentTime * 1000;
  if (date) return date / 1000;
  // In a live stream, each viewer's position counts from when they tuned in.
  const live = video.duration === Infinity || hls?.latestLevelDetails?.live;
  return live && video.readyState >= video.HAVE_CURRENT_DATA ? null : video.currentTime;
}

/**
 * Sends for a player's own comment box.
 * @param {Promise<Receipt>} sending
 * @param {(text: string) => void} tell Shows the viewer why the comment does not appear.
 * @returns {Promise<boolean>} Whether the box can be emptied.
 */
export async function settle(sending, tell) {
  /** @type {Receipt} */
  const { status, reason = "", retry_after } = await sending.catch((error) => ({ status: "failed", reason: error.message }));
  if (status === "held") tell("Waiting for a moderator");
  else if (status !== "accepted") {
    tell(`Not sent: ${reason.replaceAll("_", " ")}${retry_after ? `. Try again in ${Math.ceil(retry_after)} s` : ""}`);
  }
  return status === "accepted" || status === "held";
}
