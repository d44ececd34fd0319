// The scrolling list. Rows whose lines have not changed are not touched, so a reader keeps their place.

import { h, hasFocus, setText } from "./dom.js";
import { drawRow } from "./rows.js";

/** @import { Line, RoomView } from "../hubbub.js" */
/** @import { Look } from "./rows.js" */

// A screen reader cannot keep up with more, so it is left to read the list at its own pace.
const SPOKEN_LINES = 10;
const SPOKEN_MS = 5000;

export class Log {
  /** @type {Map<string, {line: Line, parent?: Line, row: HTMLElement}>} */ #rows = new Map();
  /** When the latest rows came. @type {number[]} */ #arrivals = [];
  #paused = false;
  #list;
  #earlier;
  #latest;
  #look;

  /** @param {Look} look @param {{pause: (paused: boolean) => void, loadEarlier: () => void}} reader */
  constructor(look, { pause, loadEarlier }) {
    const { words } = (this.#look = look);
    const showLatest = () => {
      pause(false);
      this.scroller.scrollTop = 0;
      this.scroller.focus();
    };
    const onscroll = () => {
      const back = this.scroller.scrollTop < -4;
      if (back !== this.#paused) pause(back);
    };
    this.#list = h("div", { id: "lines", role: "log", "aria-label": words.say("chat"), "data-empty": words.say("empty") });
    this.#earlier = h("button", { id: "earlier", class: "link", hidden: true, onclick: loadEarlier }, words.say("earlier"));
    this.#latest = h("button", { id: "latest", hidden: true, onclick: showLatest });
    // It is laid out from the bottom, so it follows new rows while scrollTop is 0, and earlier ones move nothing.
    this.scroller = h("div", { id: "scroller", tabindex: 0, onscroll }, h("div", { id: "page" }, this.#earlier, this.#list));
    this.scroller.addEventListener("keydown", (event) => this.#step(event));
    this.element = h("div", { class: "log" }, this.scroller, this.#latest);
  }

  /** @param {Pick<RoomView, "lines" | "paused" | "unread" | "more">} view */
  show({ lines, paused, unread, more }) {
    const [focused, old] = [hasFocus(this.scroller), this.#rows];
    const byKey = new Map(lines.map((line) => [line.key, line]));
    this.#rows = new Map();
    for (const line of lines) {
      const [parent, drawn] = [byKey.get(line.reply_to ?? ""), old.get(line.key)];
      const same = drawn?.line === line && drawn.parent === parent;
      this.#rows.set(line.key, same ? drawn : { line, parent, row: drawRow(line, parent, this.#look) });
      if (same) old.delete(line.key);
      else this.#arrivals.push(performance.now());
    }
    this.#arrivals = this.#arrivals.slice(-SPOKEN_LINES).filter((at) => at > performance.now() - SPOKEN_MS);
    this.#list.setAttribute("aria-live", this.#arrivals.length < SPOKEN_LINES ? "polite" : "off");
    for (const { row } of old.values()) row.remove();
    let next = this.#list.firstElementChild;
    for (const { row } of this.#rows.values()) {
      if (row === next) next = row.nextElementSibling;
      else this.#list.insertBefore(row, next);
    }
    if (this.#paused && !paused) this.scroller.scrollTop = 0;
    this.#paused = paused;
    this.#earlier.hidden = !more;
    this.#latest.hidden = !paused || (!unread && this.scroller.scrollTop > -4);
    setText(this.#latest, this.#look.words.say(unread ? "unread" : "latest", unread));
    if (focused && !hasFocus(this.scroller)) this.scroller.focus({ preventScroll: true });
  }

  /** The list is one stop for Tab, and the arrows go from line to line. @param {KeyboardEvent} event */
  #step(event) {
    const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    const buttons = [...this.#list.querySelectorAll("button")].filter((button) => button.matches(".more"));
    if (!step || !buttons.length) return;
    event.preventDefault();
    const now = buttons.findIndex((button) => button === event.target);
    (now < 0 ? buttons.at(-1) : buttons[now + step])?.focus();
  }
}
