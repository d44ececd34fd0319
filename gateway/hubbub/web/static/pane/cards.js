// The pin and the poll, above the lines.

import { h, setText } from "./dom.js";
import { nameOf } from "./rows.js";

/** @import { Poll, RoomView } from "../hubbub.js" */
/** @import { Words } from "./words.js" */

const RESULT_MS = 60_000;
const ROOMY_PX = 420;

export class Cards {
  #pinText = h("span", { class: "pin-text", dir: "auto" });
  #pinName = h("bdi");
  #question = h("span", { dir: "auto" });
  #options = h("div", { class: "options" });
  #tally = h("p", { class: "tally" });
  #pollId = "";
  #roomy = true;
  #pin;
  #poll;
  #words;
  #vote;

  /** @param {Words} words @param {(option: number) => void} vote */
  constructor(words, vote) {
    this.#words = words;
    this.#vote = vote;
    const label = (/** @type {"pinned" | "poll"} */ name) => h("b", { class: "label" }, words.say(name));
    this.#pin = h("details", { id: "pin", part: "pin", hidden: true }, h("summary", {}, label("pinned"), h("span", {}, this.#pinName, " ", this.#pinText)));
    this.#poll = h("details", { id: "poll", part: "poll", hidden: true }, h("summary", {}, label("poll"), this.#question), this.#options, this.#tally);
    this.element = h("div", { id: "cards" }, this.#pin, this.#poll);
  }

  /** A short pane folds the poll away, to leave room for chat. @param {number} height */
  fit(height) {
    if (this.#roomy !== height > ROOMY_PX) this.#poll.open = this.#roomy = !this.#roomy;
  }

  /** @param {RoomView} view @param {number} now */
  show({ state: { pin, poll }, voted }, now) {
    // A backend may put any JSON under this key.
    const line = typeof pin === "string" ? { text: pin } : Object(pin);
    this.#pin.hidden = typeof line.text !== "string";
    setText(this.#pinName, nameOf(line));
    setText(this.#pinText, this.#pin.hidden ? "" : line.text);
    // A poll stays in the state, but its result is news for only a while after its time.
    this.#poll.hidden = !Array.isArray(poll?.options) || (poll.closed && now > poll.ends_at + RESULT_MS);
    if (poll && !this.#poll.hidden) this.#showPoll(poll, voted, now);
  }

  /** @param {Poll} poll @param {RoomView["voted"]} voted @param {number} now */
  #showPoll({ id, question, options, votes, closed, ends_at }, voted, now) {
    const words = this.#words;
    if (id !== this.#pollId) {
      this.#pollId = id;
      this.#poll.open = this.#roomy;
      setText(this.#question, question);
      this.#options.replaceChildren(...options.map((option, index) => this.#drawOption(option, index)));
    }
    const total = votes.reduce((sum, count) => sum + count, 0);
    this.#options.querySelectorAll("button").forEach((button, index) => {
      const share = `${Math.round((100 * votes[index]) / (total || 1))}%`;
      button.style.setProperty("--share", share);
      button.setAttribute("aria-disabled", String(closed || Boolean(voted)));
      button.setAttribute("aria-pressed", String(voted?.option === index));
      setText(/** @type {HTMLElement} */ (button.lastElementChild), share);
    });
    const time = closed ? words.say("ended") : words.say("left", words.duration((ends_at - now) / 1000));
    setText(this.#tally, [words.say("votes", total), time, voted && words.say("voted")].filter(Boolean).join(" · "));
  }

  /** @param {string} option @param {number} index */
  #drawOption(option, index) {
    const button = h("button", {}, h("bdi", {}, option), h("span"));
    button.onclick = () => button.getAttribute("aria-disabled") === "true" || this.#vote(index);
    return button;
  }
}
