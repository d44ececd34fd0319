// The room that a listing is for. A moderator of some rooms must name one of them.

import { get, query } from "../api.js";
import { fill, h } from "../dom.js";
import { empty, form, input, submit } from "../parts.js";

/** @import { Room, Visit } from "../types.js" */

/** @param {Visit} visit @param {string} view @param {Record<string, string>} [kept] The rest of the view's query. */
export function roomScope({ me, query: asked, signal }, view, kept = {}) {
  const named = me.rooms.filter((pattern) => !/[*?[]/.test(pattern));
  const room = asked.get("room") || (me.everywhere ? "" : (named[0] ?? ""));
  const placeholder = me.everywhere ? "All rooms" : "One of your rooms";
  const name = input({
    value: room,
    list: "known-rooms",
    placeholder,
    "aria-label": "Room",
    required: !me.everywhere,
    "data-main-box": true,
  });
  const suggestions = h("datalist", { id: "known-rooms" });
  const placeOf = (/** @type {string} */ room) => `#/${view}${query({ ...kept, room })}`;
  const missing = !room && !me.everywhere;

  /** @param {{rooms: Room[]}} busy */
  function suggest({ rooms }) {
    const known = [...new Set([...named, ...rooms.map(({ room }) => room)])];
    if (missing && known.length && !signal.aborted) location.replace(placeOf(known[0]));
    fill(
      suggestions,
      known.map((value) => h("option", { value })),
    );
  }
  get("/v1/rooms").then(suggest, () => {}); // a name can still be typed

  return {
    room,
    picker: form("row", () => (location.hash = placeOf(name.value.trim())), name, suggestions, submit("Show", "")),
    prompt: missing && empty("Name a room", `Your token covers ${me.rooms.join(", ")}.`),
  };
}
