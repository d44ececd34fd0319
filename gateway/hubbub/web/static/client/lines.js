/** @import { Line } from "../hubbub.js" */

const MAX_UNSETTLED = 100;

/** The reason of a failed line that cannot safely be sent again. */
export const MAYBE_SENT = "maybe_sent";

/** @param {Line} line */
export const isPublished = ({ id, status }) => Boolean(id) && (!status || status === "approved");
/** The viewer has yet to learn, or to mend, what became of it. @param {Line} line */
const isUnsettled = ({ status }) => status === "sending" || status === "held" || status === "failed";

/** A bounded list of lines. While it is paused, new ones wait out of sight. */
export class Lines {
  /** @type {Line[]} */ shown = [];
  /** @type {Line[]} */ waiting = [];
  paused = false;
  /** There may be lines from before the first. */
  more = false;

  /** @param {number} limit */
  constructor(limit) {
    this.limit = limit;
  }

  get all() {
    return [...this.shown, ...this.waiting];
  }

  /** @param {(line: Line) => unknown} test */
  find(test) {
    return this.shown.find(test) ?? this.waiting.find(test);
  }

  /** It takes the place of any line with its key, but at the end. @param {Line} line */
  append(line) {
    this.remove(({ key }) => key === line.key);
    (this.paused ? this.waiting : this.shown).push(line);
  }

  /** For a line that is remembered from before a reload. @param {Line} line */
  insertByTime(line) {
    const later = this.shown.findIndex(({ at }) => at > line.at);
    this.shown.splice(later < 0 ? this.shown.length : later, 0, line);
  }

  /** @param {(line: Line) => Line} change */
  map(change) {
    [this.shown, this.waiting] = [this.shown.map(change), this.waiting.map(change)];
  }

  /** @param {(line: Line) => unknown} test */
  remove(test) {
    if (!this.find(test)) return;
    [this.shown, this.waiting] = [this.shown, this.waiting].map((lines) => lines.filter((line) => !test(line)));
  }

  /** Of gaps with no published line between them, the last stays. */
  mergeGaps() {
    const marks = this.all.filter((line) => line.kind === "gap" || isPublished(line));
    const spare = marks.filter(({ kind }, index) => kind === "gap" && marks[index + 1]?.kind === "gap");
    this.remove((line) => spare.includes(line));
  }

  trim() {
    if (!this.paused) this.shown.push(...this.waiting.splice(0));
    const list = this.paused ? "waiting" : "shown";
    if (this[list].length <= this.limit) return;
    const old = this[list].splice(0, this[list].length - this.limit);
    this[list].unshift(...old.filter(isUnsettled).slice(-MAX_UNSETTLED));
    this.more ||= !this.paused;
  }
}
