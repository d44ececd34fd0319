// The list that a room's own hosts keep. Each change is saved at once.

import { ICONS, attempt, box, button, form, get, h, icon, input, muted, path, quoted, region, request, select, submit, toast } from "../../shared.js";
import { ACTIONS, tidied } from "./draft.js";

/** @import { RoomVisit } from "../../types.js" */
/** @typedef {{words: string[], action: string}} OwnList */

/** @param {RoomVisit} visit */
export function showOwnList({ room, signal }) {
  const address = path`/v1/rooms/${room}/words`;
  const entry = input({ required: true, maxlength: 60, placeholder: "A word or phrase", "aria-label": "Word for this room" });
  const action = select(ACTIONS.filter(([name]) => name !== "allow"), { "aria-label": "On a match" });
  let saving = Promise.resolve(true);

  /** The node merges each change with those of colleagues. These take turns, to keep their order. @param {object} changes */
  const change = (changes) => (saving = saving.then(() => attempt(() => request("PATCH", address, changes))).finally(listing.refresh));
  /** An empty list has no action to keep. @param {string} word */
  const add = (word) => change({ add: [word], first_action: action.value });
  /** @param {string} word */
  async function remove(word) {
    if (await change({ remove: [word] }))
      toast(["Removed ", quoted(word, "strong"), "."], { undo: { label: "Undo", act: () => add(word) } });
  }
  async function addEntry() {
    const typed = entry.value;
    if ((await add(tidied(typed))) && entry.value === typed) entry.value = "";
  }
  action.addEventListener("change", () => change({ action: action.value }));

  /** @param {OwnList} list */
  function render(list) {
    if (!list.words.length) return muted("None yet. These apply here alone, besides the site's lists.");
    action.value = list.action;
    const chip = (/** @type {string} */ word) =>
      h("li", {}, quoted(word), button(icon(ICONS.close), () => remove(word), { class: "quiet", "aria-label": `Remove ${word}` }));
    return h("ul", { class: "chips own" }, list.words.map(chip));
  }
  const listing = region(signal, 5000, () => get(address), render);
  return box("stack padded", form("row", addEntry, entry, submit("Add", "")), action, listing.element);
}
