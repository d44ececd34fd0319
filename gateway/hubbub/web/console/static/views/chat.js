// A room's lines from every bucket. Nothing moves while a moderator may be aiming at one.

import { lineActions } from "../actions.js";
import { get, path, query } from "../api.js";
import { fill, h, quoted } from "../dom.js";
import { attempt } from "../feedback.js";
import { clock } from "../format.js";
import { ICONS, icon } from "../icons.js";
import { failure, loading, repeat } from "../loading.js";
import { markSlot, watchMarks } from "../marks.js";
import { box, button, empty, nameOf, senderOf } from "../parts.js";

/** @import { Line, RoomEvent } from "../types.js" */

const INTERVAL = 700;
const MAX_ROWS = 300;
const AT_BOTTOM_PX = 8;

export class Chat {
  #list = h("ol", { class: "lines", "data-lines": "last" });
  #placeholder = box("placeholder", loading());
  #scroller = h(
    "div",
    { class: "scroller", tabindex: 0, role: "group", "aria-label": "Lines; press j or k to choose one" },
    this.#placeholder,
    this.#list,
  );
  #problem = box("problem");
  #state = h("span", { class: "badge" });
  #pause = button("Pause", () => this.#togglePause(), { class: "small pause" });
  #actions = lineActions().map((action) => ({ action, control: action.control?.() }));
  /** @type {HTMLElement[]} Rows that came during a pause. */ #waiting = [];
  #startOver = false;
  #pausedByHand = false;
  #pointedAt = false;
  #after = "";
  #room;
  #refreshMarks;

  /** @param {string} room @param {AbortSignal} signal */
  constructor(room, signal) {
    this.#room = room;
    this.#refreshMarks = watchMarks(signal, this.#list);
    this.#list.style.setProperty("--actions", String(this.#actions.length));
    this.element = box("chat", this.#scroller, this.#problem);
    const controls = this.#actions.map(({ control }) => control);
    this.tools = box("row", this.#state, controls, this.#pause);
    this.refresh = repeat(
      signal,
      INTERVAL,
      () => this.#poll(),
      (error) => {
        fill(this.#problem, failure(error, this.refresh));
        this.#flow();
      },
    );
    for (const type of ["pointerenter", "pointerleave"]) {
      this.#list.addEventListener(type, () => {
        this.#pointedAt = type === "pointerenter";
        this.#flow();
      });
    }
    // Later, since the focus is nowhere while it passes from one line to the next.
    for (const type of ["focusin", "focusout"]) this.#list.addEventListener(type, () => setTimeout(() => this.#flow()));
    this.#scroller.addEventListener("scroll", () => this.#flow());
  }

  async #poll() {
    /** @type {{events: RoomEvent[], next: string}} */
    const { events, next } = await get(
      path`/v1/rooms/${this.#room}/history` + query({ after: this.#after, limit: MAX_ROWS }),
    );
    // A full page may have left out deletions, so no older row can be trusted.
    if (this.#after && events.length === MAX_ROWS) {
      [this.#waiting, this.#startOver] = [
        [h("li", { class: "marker" }, "Earlier lines went by too fast to show")],
        true,
      ];
    }
    const isFirst = !this.#after;
    this.#after = next;
    for (const event of events) {
      if (event.kind === "delete") this.#strike(({ id, user }) => (event.target ? id === event.target : user === event.user));
      else if (event.kind === "clear") this.#clear();
      else if (event.kind === "chat" || event.kind === "notice") this.#waiting.push(this.#row(event));
    }
    this.#waiting = this.#waiting.slice(-MAX_ROWS - 1);
    fill(this.#problem);
    fill(
      this.#placeholder,
      empty("Nothing has been said here lately", "Lines from every bucket appear as they are sent."),
    );
    this.#flow();
    if (isFirst) this.#refreshMarks();
  }

  #clear() {
    this.#strike(({ user }) => Boolean(user));
    this.#waiting.push(h("li", { class: "marker" }, "The chat was cleared"));
  }

  /** The row keeps its place, so that its neighbours do too. @param {(row: DOMStringMap) => boolean} isDeleted */
  #strike(isDeleted) {
    for (const row of /** @type {HTMLElement[]} */ ([...this.#list.children, ...this.#waiting])) {
      if (!isDeleted(row.dataset)) continue;
      row.classList.add("deleted");
      row.setAttribute("aria-description", "deleted");
    }
  }

  /** Scrolling runs from the bottom, where scrollTop is 0. */
  get #heldStill() {
    return this.#pausedByHand || this.#scroller.scrollTop < -AT_BOTTOM_PX;
  }

  #togglePause() {
    this.#pausedByHand = !this.#heldStill;
    if (!this.#pausedByHand) this.#scroller.scrollTop = 0;
    this.#flow();
  }

  /** Shows the rows that wait, unless the chat is paused. */
  #flow() {
    // A dialog gives the focus back to the line that opened it.
    const focused = this.#list.contains(document.activeElement) || document.querySelector("dialog[open]");
    const paused = this.#heldStill || this.#pointedAt || focused;
    if (!paused && this.#waiting.length) {
      if (this.#startOver) fill(this.#list);
      this.#startOver = false;
      this.#list.append(...this.#waiting.splice(0));
      while (this.#list.childElementCount > MAX_ROWS + 1) this.#list.firstElementChild?.remove();
    }
    const count = this.#waiting.length;
    const backlog = count ? ` · ${count > MAX_ROWS ? `${MAX_ROWS}+` : count} new` : "";
    const [tone, text] = this.#problem.firstChild
      ? ["bad", "Stalled"]
      : paused
        ? ["warn", `Paused${backlog}`]
        : ["good", "Live"];
    Object.assign(this.#state, { className: `badge flow ${tone}`, textContent: text });
    this.#pause.textContent = this.#heldStill ? "Resume" : "Pause";
    this.#placeholder.hidden = this.#list.childElementCount > 0;
  }

  /** @param {Exclude<RoomEvent, {kind: "delete" | "clear"}>} event */
  #row(event) {
    const line = event.kind === "chat" ? event : null;
    const row = h(
      "li",
      { class: line ? "line" : "line notice", tabindex: -1, "data-id": event.id, "data-user": line?.user },
      h("time", {}, clock(event.at)),
      line ? nameOf(line) : h("span", { class: "name" }, "Notice"),
      quoted(event.text, "text"),
      line && markSlot(this.#room, line.user),
    );
    // Few rows are ever acted on, so each gets its buttons when it is first reached.
    const equip = () => row.querySelector(".actions") ?? row.append(this.#buttons(event));
    row.addEventListener("pointerenter", equip);
    row.addEventListener("focus", equip);
    return row;
  }

  /** @param {Exclude<RoomEvent, {kind: "delete" | "clear"}>} event */
  #buttons(event) {
    const line = /** @type {Line} */ (event);
    const offered = this.#actions.filter(({ action }) => event.kind === "chat" || action.onNotices);
    const buttons = offered.map(({ action, control }) => {
      const { label, key, tone = "" } = action;
      /** @param {MouseEvent} event */
      const press = async ({ detail: clicks }) => {
        if (clicks > 1) return;
        // The focus that a click leaves behind would keep the chat paused.
        if (clicks && document.activeElement instanceof HTMLElement) document.activeElement.blur();
        await attempt(async () => action.act({ room: this.#room, line, value: control?.value }));
        this.refresh();
        this.#refreshMarks();
      };
      const hint = h("span", { class: "hint" }, label, action.onSender && quoted(line.user), key && h("kbd", {}, key));
      const attributes = { class: `small quiet ${tone}`, "aria-label": label, "aria-keyshortcuts": key };
      return button([icon(action.icon), hint], press, attributes);
    });
    // On a phone the buttons are a sheet at the foot of the screen, so it must say whose line they are for.
    const close = button(icon(ICONS.close), () => this.#scroller.focus({ preventScroll: true }), { class: "quiet", "aria-label": "Close" });
    const sender = event.kind === "chat" ? senderOf(event) : "Notice";
    return box("actions", box("aimed", h("p", {}, sender, h("small", {}, quoted(event.text))), close), buttons);
  }
}
