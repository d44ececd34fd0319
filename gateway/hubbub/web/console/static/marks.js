// What plugins say of a line's sender, such as that they are banned.

import { fill, h } from "./dom.js";
import { repeat } from "./loading.js";
import { badge } from "./parts.js";
import { withAdditions } from "./plugins.js";

const INTERVAL = 3000;

/** The place for a sender's marks. @param {string} room @param {string} user */
export const markSlot = (room, user) => h("span", { class: "marks", "data-room": room, "data-sender": user });

/** @param {string} room @param {string[]} users */
export const marksOf = async (room, users) =>
  (await Promise.all(withAdditions("senderMarks", []).map(({ find }) => find({ room, users })))).flat();

/** Keeps the slots within `list` filled, and returns a function that fills them at once. @param {AbortSignal} signal @param {HTMLElement} list */
export function watchMarks(signal, list) {
  /** @param {string} room @param {HTMLElement[]} slots */
  async function update(room, slots) {
    const marks = await marksOf(room, [...new Set(slots.map((slot) => slot.dataset.sender ?? ""))]);
    for (const slot of slots) {
      const own = marks.filter(({ user }) => user === slot.dataset.sender);
      if (slot.textContent === own.map(({ label }) => label).join("")) continue;
      fill(
        slot,
        own.map(({ label, tone }) => badge(label, tone)),
      );
    }
  }
  async function updateAll() {
    const slots = /** @type {HTMLElement[]} */ ([...list.querySelectorAll(".marks")]);
    const inRoom = (/** @type {string} */ room) => slots.filter((slot) => slot.dataset.room === room);
    const rooms = new Set(slots.map((slot) => slot.dataset.room ?? ""));
    await Promise.all([...rooms].map((room) => update(room, inRoom(room))));
  }
  return repeat(signal, INTERVAL, updateAll, () => {}); // the list itself says that the node is away
}
