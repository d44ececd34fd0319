// The heart button, and the hearts that float up from it.

import { h, setText } from "./dom.js";

/** @import { Words } from "./words.js" */

const MAX_FLOATING = 24;
const MAX_AT_ONCE = 4;
const GATHER_MS = 250;

export class Hearts {
  sky = h("div", { id: "hearts", "aria-hidden": "true" });
  #count = h("span", { id: "heart-count" });
  /** @type {number | undefined} */ #total;
  #unsent = 0;
  /** The viewer's own have floated already, and must not again when the total has them. */
  #uncounted = 0;
  #words;

  /** @param {Words} words @param {(count: number) => void} react */
  constructor(words, react) {
    this.#words = words;
    const flush = () => {
      react(this.#unsent);
      this.#unsent = 0;
    };
    const onclick = () => {
      this.#uncounted++;
      this.#float(0);
      if (!this.#unsent++) setTimeout(flush, GATHER_MS);
    };
    const label = { "aria-label": words.say("heart"), "aria-describedby": "heart-count" };
    this.button = h("button", { id: "heart", part: "heart", type: "button", ...label, onclick }, this.#count);
  }

  /** @param {number | undefined} total */
  show(total) {
    const added = Math.max(0, (total ?? 0) - (this.#total ?? total ?? 0));
    const own = this.#total === undefined && total ? this.#uncounted : Math.min(added, this.#uncounted);
    this.#uncounted -= own;
    this.#total = total;
    for (let index = 0; index < Math.min(added - own, MAX_AT_ONCE); index++) this.#float(index * 80);
    setText(this.#count, total ? this.#words.compact(total) : "");
  }

  /** @param {number} delay */
  #float(delay) {
    if (document.hidden || this.sky.childElementCount >= MAX_FLOATING || matchMedia("(prefers-reduced-motion)").matches) return;
    const heart = this.sky.appendChild(h("i"));
    const sway = () => Math.round(Math.random() * 44 - 30);
    heart.style.color = `hsl(${320 + Math.random() * 60} 90% 62%)`;
    const transform = ["scale(.4)", `translate(${sway()}px, -70px) scale(1.1)`, `translate(${sway()}px, -190px)`];
    heart.animate({ transform, opacity: [1, 0.9, 0] }, { duration: 1900, delay, easing: "ease-out" }).onfinish = () => heart.remove();
  }
}
