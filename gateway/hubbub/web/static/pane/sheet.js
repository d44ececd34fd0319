// What can be done with one line. It quotes the line and stays put, so no action lands on one that has slid under a finger.

import { h, hasFocus } from "./dom.js";
import { nameOf } from "./rows.js";

/** @import { Client, Line, RoomStore, RoomView } from "../hubbub.js" */
/** @import { Composer } from "./composer.js" */
/** @import { Words } from "./words.js" */
/** @typedef {Parameters<Words["say"]>[0]} Phrase */

const TIMEOUT_SECONDS = 600;

export class Sheet {
  element = h("div", { id: "sheet", role: "dialog", hidden: true });
  /** @type {Line | undefined} */ #line;
  /** @type {Promise<boolean> | undefined} */ #moderates;
  #pane;

  /**
   * @param {{words: Words, client: Client, store: RoomStore, room: string, composer: Composer, scroller: HTMLElement,
   *   attempt: (deed: Promise<unknown>, success?: string) => void}} pane
   */
  constructor(pane) {
    this.#pane = pane;
    this.element.addEventListener("keydown", (event) => event.key === "Escape" && this.#close());
  }

  /** @param {Line} line */
  async open(line) {
    const { words, client, store, room, composer, attempt } = this.#pane;
    const [id, user, inRoom] = [line.id ?? "", line.user ?? "", `rooms/${encodeURIComponent(room)}`];
    /** @type {(method: string, path: string, body?: Record<string, unknown>) => () => void} */
    const call = (method, path, body) => () => attempt(client.call(method, path, body), words.say("done"));
    const ban = (/** @type {number | undefined} */ seconds) => call("PUT", `bans/${encodeURIComponent(user)}`, { room, seconds });
    const report = (/** @type {Phrase} */ reason) =>
      this.#button(reason, () => attempt(client.report(room, id, reason), words.say("reported")));
    this.#line = line;
    store.pause(true);
    // Only the node knows who moderates here. It is asked once, and only for a viewer who wants the actions.
    const moderates = await (this.#moderates ??= client.call("GET", `${inRoom}/held?limit=1`).then(
      () => true,
      (error) => {
        if (!["forbidden", "token_required"].includes(error.code)) this.#moderates = undefined;
        return false;
      },
    ));
    if (this.#line !== line) return;
    const pinned = Object(store.getSnapshot().state.pin).id === id;
    const forOthers = [
      this.#button("mention", () => composer.write(`${composer.input.value} @${nameOf(line)} `.trimStart())),
      this.#button("mute", () => attempt(Promise.resolve(store.mute(user)), words.say("muted"))),
      this.#question("report", () => [report("spam"), report("abuse"), report("other")]),
    ];
    const powers = [
      pinned ? this.#button("unpin", call("DELETE", `${inRoom}/state/pin`)) : this.#button("pin", call("PUT", `${inRoom}/pin`, { target: id })),
      this.#button("delete", call("DELETE", `${inRoom}/events/${encodeURIComponent(id)}`), "danger"),
    ];
    const sanctions = [
      this.#button("timeOut", ban(TIMEOUT_SECONDS), "danger"),
      this.#question("ban", () => [this.#button("confirmBan", ban(undefined), "danger")], "danger"),
    ];
    const reply = this.#button("reply", () => composer.replyTo(line));
    this.#draw([reply, ...(line.mine ? [] : forOthers), ...(moderates ? powers : []), ...(moderates && !line.mine ? sanctions : [])]);
  }

  /** A line that is deleted leaves the sheet too. @param {RoomView} view */
  show({ lines }) {
    const key = this.#line?.key;
    if (key && !lines.some((line) => line.key === key && line.status !== "deleted")) this.#close();
  }

  /** @param {HTMLElement[]} buttons */
  #draw(buttons) {
    const [{ words }, line] = [this.#pane, /** @type {Line} */ (this.#line)];
    const cancel = h("button", { class: "link", onclick: () => this.#close() }, words.say("cancel"));
    const subject = h("p", { dir: "auto" }, h("bdi", {}, nameOf(line)), " ", line.text);
    this.element.setAttribute("aria-label", words.say("actions", nameOf(line)));
    this.element.replaceChildren(h("div", { class: "subject" }, subject, cancel), h("div", { class: "deeds" }, ...buttons));
    this.element.hidden = false;
    (buttons[0].matches(".danger") ? cancel : buttons[0]).focus();
  }

  /** @param {Phrase} name @param {() => void} deed */
  #button(name, deed, tone = "") {
    const onclick = () => {
      this.#close();
      deed();
    };
    return h("button", { class: tone, onclick }, this.#pane.words.say(name));
  }

  /** @param {Phrase} name @param {() => HTMLElement[]} answers */
  #question(name, answers, tone = "") {
    return h("button", { class: tone, onclick: () => this.#draw(answers()) }, this.#pane.words.say(name));
  }

  #close() {
    const { store, scroller } = this.#pane;
    if (hasFocus(this.element)) scroller.focus();
    this.#line = undefined;
    this.element.hidden = true;
    this.element.replaceChildren();
    store.pause(scroller.scrollTop < -4);
  }
}
