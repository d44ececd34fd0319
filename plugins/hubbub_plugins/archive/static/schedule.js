// Decides when each comment is shown. It has no timer, network or page of its own.

/** @import { Comment } from "./comment.js" */

/** From here on, a time on the video's timeline is Unix seconds. */
export const DATED = 1e9;

const MAX_KEPT = 20_000;
const MAX_AT_ONCE = 50;
const MAX_REMOVABLE = 1000;
// A longer step is a seek, or a tab that was hidden: the rest of what it passed over is stale.
export const LONGEST_STEP = 2;
// A stream's dates can step back a little where two segments meet.
const JITTER = 0.5;
// A comment's time is sent in milliseconds.
const ROUNDING = 0.001;

/** @typedef {(comment: Comment) => (() => void) | void} Show Draws a comment, and may return how to undraw it. */

export class Schedule {
  /** By time, and kept once shown, since the viewer may seek back. @type {Comment[]} */
  #comments = [];
  /** @type {Set<string>} */
  #known = new Set();
  /** @type {{comment: Comment, undraw: () => void}[]} */
  #drawn = [];
  /** Comments before this time have had their turn. @type {number | null} */
  #reached = null;
  /** The viewer's own, shown at a picture that has yet to pass them. @type {Comment[]} */
  #early = [];
  /** The dates that the last break in the picture left out. Their comments may still be on their way. */
  #break = { from: 0, to: 0 };
  #show;
  #late;

  /** @param {Show} show @param {number} late The seconds by which a new comment may have missed its moment. */
  constructor(show, late) {
    this.#show = show;
    this.#late = late;
  }

  /**
   * Shows what the picture has just reached.
   * @param {number | null} now Null if there is no timeline.
   * @param {boolean} playedOn Whether it is known that the viewer did not seek, so that a long step is a break.
   */
  advance(now, playedOn) {
    const reached = this.#reached;
    if (now !== null && reached !== null && now <= reached && now > reached - JITTER) return;
    this.#reached = now;
    if (now === null || reached === null) return;
    if (Math.abs(now - reached) > LONGEST_STEP) this.#break = { from: playedOn ? reached : now, to: now };
    const from = playedOn ? reached : Math.max(reached, now - LONGEST_STEP);
    const passed = this.#comments.slice(this.#firstFrom(from), this.#firstFrom(now));
    this.#draw(passed.filter((comment) => !this.#early.includes(comment)));
    this.#early = this.#early.filter((comment) => this.#isAtPicture(comment));
  }

  /** @param {Comment[]} comments @param {boolean} fresh Whether they were written just now. */
  add(comments, fresh) {
    const overdue = [];
    for (const comment of comments) {
      if (this.#known.has(comment.id)) continue;
      this.#known.add(comment.id);
      let index = this.#firstFrom(comment.time);
      while (this.#comments[index]?.time === comment.time) index++;
      this.#comments.splice(index, 0, comment);
      // A paused picture would never pass the moment at which its viewer wrote.
      const early = fresh && comment.mine && this.#isAtPicture(comment);
      if (early) this.#early.push(comment);
      if (early || (fresh ? this.#isOverdue(comment) : this.#wasInBreak(comment))) overdue.push(comment);
    }
    this.#draw(overdue);
    this.#trim();
  }

  /** Takes comments off the screen, and out of what is to come. @param {(comment: Comment) => boolean} covers */
  remove(covers) {
    for (const { comment, undraw } of this.#drawn) if (covers(comment)) undraw();
    this.#drawn = this.#drawn.filter(({ comment }) => !covers(comment));
    // They stay known, or a page of the archive that was already on its way would bring them back.
    this.#comments = this.#comments.filter((comment) => !covers(comment));
  }

  /** The last comments that the picture has reached, oldest first. @param {number} count */
  latest(count) {
    const end = this.#firstFrom((this.#reached ?? -Infinity) + ROUNDING);
    return this.#comments.slice(Math.max(0, end - count), end);
  }

  /** @param {Comment} comment */
  #wasInBreak({ time }) {
    const { from, to } = this.#break;
    return time >= from && time < to && (this.#reached ?? Infinity) - to <= this.#late;
  }

  /** @param {Comment} comment */
  #isAtPicture({ time }) {
    return this.#reached !== null && time >= this.#reached && time <= this.#reached + ROUNDING;
  }

  /** @param {Comment} comment */
  #isOverdue({ time, timed, mine }) {
    const reached = this.#reached;
    // When a line was sent says nothing about a video that has no dates.
    if (reached === null || (!timed && reached < DATED)) return true;
    return time < reached && (mine || reached - time <= this.#late);
  }

  /** @param {Comment[]} comments */
  #draw(comments) {
    for (const comment of comments.filter(({ mine }, index) => mine || index < MAX_AT_ONCE)) {
      const undraw = this.#show(comment);
      if (typeof undraw === "function") this.#drawn.push({ comment, undraw });
    }
    this.#drawn.splice(0, this.#drawn.length - MAX_REMOVABLE);
  }

  /** Forgets those furthest from the picture. */
  #trim() {
    const comments = this.#comments;
    const now = this.#reached ?? Infinity;
    let [first, last] = [0, comments.length - 1];
    while (last - first >= MAX_KEPT) {
      const behind = now - comments[first].time > comments[last].time - now;
      this.#known.delete(comments[behind ? first++ : last--].id);
    }
    comments.length = last + 1;
    comments.splice(0, first);
  }

  /** The index of the first comment at or after `time`. @param {number} time */
  #firstFrom(time) {
    let [low, high] = [0, this.#comments.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.#comments[middle].time < time) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}
