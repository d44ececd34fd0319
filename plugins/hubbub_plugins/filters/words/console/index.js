// What word lists add to the console: the view of those in force, and a room's box to try a line.

import {
  badge,
  box,
  card,
  empty,
  form,
  get,
  h,
  heading,
  input,
  muted,
  quoted,
  region,
  roomLink,
  submit,
  table,
} from "../../shared.js";
import { forgetDrafts } from "./draft.js";
import { showEditor } from "./editor.js";
import { previewBox } from "./preview.js";

/** @import { Additions, Visit } from "../../types.js" */
/** @import { ListSummary } from "./types.js" */

/** @type {Record<string, string>} */
const TONES = { mask: "info", reject: "bad", hold: "warn", flag: "", allow: "good" };
const ASTERISK = "M10 3v14M4 6.5l12 7M16 6.5l-12 7";
const placeOf = (/** @type {string} */ name) => `#/words/${encodeURIComponent(name)}`;

/** @type {Additions["views"]} */
export const views = [
  { order: 60, path: "words", title: "Word lists", icon: ASTERISK, key: "w", needsEveryRoom: true, show: showWords },
];

/** @type {Additions["roomCards"]} */
export const roomCards = [{ order: 40, title: "Try a line", show: ({ room }) => previewBox(() => ({ room })).element }];

/** @type {Additions["onSignOut"]} */
export const onSignOut = [forgetDrafts];

/** @param {Visit} visit */
function showWords(visit) {
  if (visit.subject) return showEditor(visit);
  const name = input({
    required: true,
    pattern: "[\\p{L}\\p{N}_][\\p{L}\\p{N}_.\\-]{0,63}",
    title: "1-64 letters, digits or _.-",
    placeholder: "A new list's name",
    "aria-label": "List name",
  });
  const room = input({ placeholder: "Only lists for all rooms" });
  const listing = region(
    visit.signal,
    3000,
    () => get("/v1/words"),
    ({ lists }) => listTable(lists),
  );
  return [
    heading(
      "Word lists",
      "A saved list is in force on every node at once.",
      form("row", () => (location.hash = placeOf(name.value)), name, submit("New list")),
    ),
    box(
      "split",
      card("In force", listing.element),
      card("Try a line", previewBox(() => ({ room: room.value.trim() || null }), room).element),
    ),
  ];
}

/** @param {ListSummary[]} lists */
function listTable(lists) {
  if (!lists.length) return empty("There are no lists yet", "Name one above, then type its words or upload a file.");
  return table(
    ["List", "Action", "Room", "#Words", "#Hits", "#Version"],
    lists.map(({ name, category, action, trial, room, words, hits, version }) => [
      box("", h("a", { href: placeOf(name) }, quoted(name)), category && h("small", {}, quoted(category))),
      box("row", badge(action, TONES[action]), trial && badge("on trial")),
      room ? roomLink(room) : muted("all"),
      words,
      hits,
      version,
    ]),
  );
}
