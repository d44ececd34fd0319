// Where the viewer writes, and is told why they cannot.

import { h, setText } from "./dom.js";
import { nameOf } from "./rows.js";

/** @import { Line, RoomView } from "../hubbub.js" */
/** @import { Words } from "./words.js" */

export class Composer {
  /** @type {Line | undefined} */ #parent;
  #reason = h("p", { id: "reason", role: "status", dir: "auto" });
  #excess = h("p", { id: "excess", role: "status" });
  #quote = h("span", { dir: "auto" });
  #reply;
  #send;
  #words;
  #maxLength;

  /**
   * @param {Words} words @param {number} maxLength @param {HTMLElement} heart
   * @param {(text: string, replyTo?: string) => void} send
   */
  constructor(words, maxLength, heart, send) {
    this.#words = words;
    this.#maxLength = maxLength;
    const hints = { "aria-label": words.say("message"), "aria-describedby": "reason excess", placeholder: words.say("say") };
    this.input = h("input", { id: "text", part: "input", dir: "auto", enterkeyhint: "send", ...hints, oninput: () => this.#measure() });
    this.input.addEventListener("keydown", (event) => {
      // The Enter that ends an IME composition must not send. Safari marks it only by key code 229.
      const composing = event.isComposing || event.keyCode === 229;
      if (event.key === "Enter" && composing) event.preventDefault();
      if (event.key === "Escape" && !composing) this.replyTo(undefined);
    });
    this.#send = h("button", { id: "send", part: "send" }, words.say("send"));
    const cancel = h("button", { type: "button", class: "link", onclick: () => this.replyTo(undefined) }, words.say("cancel"));
    this.#reply = h("p", { id: "reply", hidden: true }, this.#quote, cancel);
    const box = h("div", { class: "box" }, this.input, this.#send, heart);
    this.element = h("form", { id: "composer", autocomplete: "off" }, this.#reason, this.#excess, this.#reply, h("slot", { name: "tools" }), box);
    this.element.addEventListener("submit", (event) => {
      event.preventDefault();
      const text = this.input.value.trim();
      if (text && !this.#measure()) {
        send(text, this.#parent?.id);
        this.write("");
        this.replyTo(undefined);
      }
      this.input.focus();
    });
  }

  /** @param {string} text */
  write(text) {
    this.input.value = text;
    this.#measure();
    this.input.focus();
  }

  /** @param {Line | undefined} line */
  replyTo(line) {
    this.#parent = line;
    this.#reply.hidden = !line;
    setText(this.#quote, line ? this.#words.say("replying", nameOf(line)) : "");
    this.input.focus();
  }

  /** The box stays usable under a mode or a ban, since only the node knows whom it exempts. @param {RoomView} view @param {number} now */
  show(view, now) {
    const [reason, tone] = this.#explain(view, now);
    // A countdown is said once, and not again each second.
    const news = reason.replace(/\d+/g, "") !== this.#reason.textContent?.replace(/\d+/g, "");
    if (reason !== this.#reason.textContent) this.#reason.setAttribute("aria-live", news ? "polite" : "off");
    setText(this.#reason, reason);
    this.#reason.className = tone;
    this.input.disabled = this.#send.disabled = Boolean(view.error);
  }

  /** @param {RoomView} view @param {number} now @returns {[string, "bad" | "warn" | ""]} */
  #explain({ banned, slowUntil, state, user, connection, error }, now) {
    const words = this.#words;
    const modes = /** @type {Record<string, any>} */ (state.modes ?? {});
    if (error) return ["", ""];
    if (banned) {
      const sentence = banned.until ? words.say("timedOut", words.duration((banned.until - now) / 1000)) : words.say("banned");
      return [`${sentence} ${banned.message ?? ""}`.trim(), "bad"];
    }
    if (connection === "connecting" || connection === "reconnecting") return [words.say(connection), "warn"];
    if (modes.closed) return [words.say("mode.closed"), "bad"];
    if (slowUntil > now) return [words.say("slowWait", words.duration((slowUntil - now) / 1000)), "warn"];
    const limits = [
      modes.privileged_only && words.say("mode.privileged_only"),
      modes.roles_only?.length && words.say("mode.roles_only", modes.roles_only.map(words.role, words).join(", ")),
      modes.signed_in_only && user?.id.startsWith("guest:") && words.say("mode.signed_in_only"),
      modes.no_newcomers && words.say("mode.no_newcomers"),
      modes.slow && words.say("mode.slow", words.duration(modes.slow)),
    ];
    return [limits.filter(Boolean).join(" "), ""];
  }

  /** Nothing that was pasted is cut. It returns how many characters are too many. */
  #measure() {
    const excess = Math.max(0, [...this.input.value.trim()].length - this.#maxLength);
    setText(this.#excess, excess ? this.#words.say("tooLong", excess) : "");
    this.input.setAttribute("aria-invalid", String(excess > 0));
    return excess;
  }
}
