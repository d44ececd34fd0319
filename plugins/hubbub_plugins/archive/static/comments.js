// Shows a room's lines when the picture reaches them, on any player. docs/danmaku.md describes it.

import { commentOf } from "./comment.js";
import { Replay } from "./replay.js";
import { DATED, LONGEST_STEP, Schedule } from "./schedule.js";

/** @import { Comment, Mode, RoomEvent } from "./comment.js" */
/** @import { Source } from "./replay.js" */
/** @import { Show } from "./schedule.js" */

// A line older than this is catching up after a lost connection, and is not shown out of its turn.
const FRESH_MS = 5000;
// For this long after a show has closed, viewers who are behind may still write about it.
const LATEST_MS = 120_000;
// A player's date can lag for a moment after a seek, and its catching up is no break.
const SETTLING_SECONDS = 0.5;
const LISTED = 200;
const MAX_DELETIONS = 1000;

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
 * @property {() => number} [position] The player's own, which tells a break in a stream's dates from a seek.
 * @property {{from: number, to: number}} [during] Only the chat of the show between these dates, in milliseconds.
 * @property {(comments: Comment[], trouble: Replay["trouble"]) => void} [list] Is given the latest, for a pane.
 * @property {number} [late] The seconds by which a new comment may have missed its moment and still be shown.
 * @property {boolean} [atEdge] On a live stream, send comments for the live edge, which no viewer has passed.
 */

/** @param {Options & {clock: Clock, show: Show}} options */
export function followComments({ room, chat, archive, clock, position, during, show, list, late = 30, atEdge = false }) {
  let closed = false;
  let [lastPosition, soughtTo] = [NaN, NaN];
  /** @type {unknown[]} */
  let listed = [];
  /** For a page of the archive that was read before they took effect there. @type {RoomEvent[]} */
  let deletions = [];
  const schedule = new Schedule((comment) => (closed || document.hidden ? undefined : show(comment)), late);
  const backlog = list && { count: LISTED, since: during?.from ?? 0 };
  const replay = archive && new Replay(room, archive === true ? {} : archive, add, backlog);

  function advance() {
    const [now, at] = [clock(), position?.() ?? NaN];
    if (!(at >= lastPosition && at - lastPosition < LONGEST_STEP)) soughtTo = at;
    lastPosition = at;
    const playedOn = at - soughtTo > SETTLING_SECONDS;
    schedule.advance(now, playedOn);
    if (replay && now !== null) replay.advance(now, playedOn);
    return now;
  }

  /** @param {Comment} comment */
  const isOfShow = ({ time, at }) => !during || (time * 1000 >= during.from && time * 1000 <= during.to && at <= during.to + LATEST_MS);

  /** @param {RoomEvent[]} events @param {boolean} live Whether they have just come from the room. */
  function add(events, live = false) {
    if (closed) return;
    advance();
    /** @type {[Comment[], Comment[]]} */
    let [older, fresh] = [[], []];
    for (const event of events) {
      const comment = commentOf(event, chat?.user?.id);
      if (comment && isOfShow(comment)) {
        if (live && (chat ?? Date).now() - event.at < FRESH_MS) fresh.push(comment);
        else if (!deletions.some((deletion) => covers(deletion, comment))) older.push(comment);
      }
      if (event.kind !== "delete") continue;
      deletions = [...deletions.slice(1 - MAX_DELETIONS), event];
      schedule.remove((each) => covers(event, each));
      [older, fresh] = [older, fresh].map((comments) => comments.filter((each) => !covers(event, each)));
    }
    schedule.add(older, false);
    schedule.add(fresh, true);
  }

  function onFrame() {
    if (closed) return;
    requestAnimationFrame(onFrame);
    if (advance() === null || !list) return;
    const [comments, trouble] = [schedule.latest(LISTED), replay ? replay.trouble : null];
    const latest = [trouble, ...comments];
    if (latest.length !== listed.length || latest.some((each, index) => each !== listed[index])) list(comments, trouble);
    listed = latest;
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

/** A purge spares what its user wrote afterwards. @param {RoomEvent} deletion @param {Comment} comment */
const covers = ({ target, user, at }, comment) => comment.id === target || (comment.user === user && !(comment.at > at));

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
