// Puts the pane's parts together, and draws a room's store with them at most once a frame.

import { isPublished } from "../client/lines.js";
import { Cards } from "./cards.js";
import { Composer } from "./composer.js";
import { h, setText } from "./dom.js";
import { Hearts } from "./hearts.js";
import { Log } from "./log.js";
import { Sheet } from "./sheet.js";

/** @import { Client, Data, Line, RoomStore } from "../hubbub.js" */
/** @import { Look } from "./rows.js" */

const TOAST_MS = 5000;

export class Pane {
  #audience = h("span", { id: "audience" });
  #viewer = h("span", { id: "viewer" });
  #problem = h("p", { id: "problem", role: "alert" });
  #toast = h("p", { id: "toast", role: "status" });
  #timers = { clock: 0, toast: 0 };
  #due = false;
  #sizes = new ResizeObserver(([{ contentRect }]) => this.#cards.fit(contentRect.height));
  #unmute;
  #setup;
  #look;
  #log;
  #cards;
  #hearts;
  #sheet;
  #unsubscribe;

  /**
   * @param {Pick<Look, "words" | "avatarHosts" | "renderCustom"> & {client: Client, store: RoomStore, room: string,
   *   overlay: boolean, maxLength: number, lineData: () => Data | undefined}} setup
   */
  constructor(setup) {
    const { words, client, store, room, overlay } = (this.#setup = setup);
    /** @type {Look} */
    const look = { ...setup, viewer: "", act: overlay ? undefined : (deed, line) => this.#act(deed, line) };
    const attempt = this.#attempt.bind(this);
    this.#look = look;
    this.#log = new Log(look, { pause: (paused) => store.pause(paused), loadEarlier: () => attempt(store.loadEarlier()) });
    this.#cards = new Cards(words, (option) => attempt(store.vote(option)));
    this.#hearts = new Hearts(words, (count) => client.react(room, "heart", count));
    this.composer = new Composer(words, setup.maxLength, this.#hearts.button, (text, replyTo) =>
      store.send(text, { data: setup.lineData(), replyTo }),
    );
    this.#sheet = new Sheet({ ...setup, composer: this.composer, scroller: this.#log.scroller, attempt });
    this.#unmute = h("button", { class: "link", hidden: true, onclick: () => store.unmuteAll() });
    const heading = h("div", { id: "heading", part: "heading" }, h("b", { id: "room", dir: "auto" }, room), this.#audience, this.#unmute, this.#viewer);
    this.#log.element.append(this.#hearts.sky, this.#toast);
    const stage = h("div", { id: "middle" }, this.#log.element, this.#sheet.element);
    const parts = [!overlay && heading, this.#cards.element, stage, this.#problem, !overlay && this.composer.element];
    this.element = h("div", { id: "pane", lang: words.language }, ...parts);
    if (!overlay) this.#sizes.observe(this.element); // no one can unfold an overlay's poll
    this.#unsubscribe = store.subscribe(() => this.#drawSoon());
    this.#timers.clock = setInterval(() => this.#drawTimed(), 1000);
    this.#drawSoon();
  }

  close() {
    this.#unsubscribe();
    this.#sizes.disconnect();
    clearInterval(this.#timers.clock);
    clearTimeout(this.#timers.toast);
  }

  #drawSoon() {
    if (this.#due) return;
    this.#due = true;
    // A hidden tab has no frames.
    (document.hidden ? queueMicrotask : requestAnimationFrame)(() => this.#draw());
  }

  #draw() {
    this.#due = false;
    const { words, store, overlay } = this.#setup;
    const view = store.getSnapshot();
    const { user, viewers, error, muted } = view;
    this.#look.viewer = user?.name ?? "";
    // A broadcast shows the audience what they all see, and no word that is meant for one viewer.
    this.#log.show(overlay ? { ...view, lines: view.lines.filter((line) => isPublished(line)), more: false } : view);
    this.#sheet.show(view);
    this.#hearts.show(view.reactions.heart);
    this.#hearts.button.disabled = Boolean(error);
    this.#unmute.hidden = !muted.length;
    setText(this.#unmute, words.say("unmute", muted.length));
    setText(this.#audience, viewers === null ? "" : words.say("watching", viewers));
    setText(this.#viewer, user ? words.say("as", user.name || user.id) : "");
    setText(this.#problem, error ? (words.find(`end.${error.code}`, error.message) ?? words.say("cannotJoin", error.message)) : "");
    Object.assign(this.element.dataset, { state: view.connection, transport: this.#setup.client.transport ?? "" });
    this.#drawTimed();
  }

  #drawTimed() {
    const [view, now] = [this.#setup.store.getSnapshot(), this.#setup.client.now()];
    this.#cards.show(view, now);
    this.composer.show(view, now);
  }

  /** @type {NonNullable<Look["act"]>} */
  #act(deed, line) {
    const { store } = this.#setup;
    if (deed === "menu") return void this.#sheet.open(line);
    if (deed === "retry") return void store.retry(line.key);
    store.dismiss(line.key);
    if (deed !== "edit") return;
    this.composer.write(`${this.composer.input.value} ${line.text}`.trimStart());
    this.composer.replyTo(store.getSnapshot().lines.find((/** @type {Line} */ { key }) => key === line.reply_to));
  }

  /** Says how it went. @param {Promise<any>} deed It may reject, or give a rejection's receipt. */
  async #attempt(deed, success = "") {
    const { words } = this.#setup;
    const outcome = await deed.catch(({ code, message }) => ({ status: "rejected", reason: code, message }));
    const failed = outcome?.status === "rejected";
    setText(this.#toast, failed ? words.say("notDone", words.why(outcome.reason, outcome.message)) : success);
    clearTimeout(this.#timers.toast);
    this.#timers.toast = setTimeout(() => setText(this.#toast, ""), TOAST_MS);
  }
}
