// What word lists add to the console: the view of those in force, a room's own list, and its box to try a line.

import {
  actionBadges,
  box,
  card,
  empty,
  h,
  heading,
  input,
  muted,
  newRulesForm,
  quoted,
  roomLink,
  rulesListing,
  table,
  tryLine,
} from "../../shared.js";
import { forgetDrafts } from "./draft.js";
import { showEditor } from "./editor.js";
import { showOwnList } from "./own.js";

/** @import { Additions, Visit } from "../../types.js" */
/** @import { ListSummary } from "./types.js" */

const ASTERISK = "M10 3v14M4 6.5l12 7M16 6.5l-12 7";
const placeOf = (/** @type {string} */ name) => `#/words/${encodeURIComponent(name)}`;

/** @type {Additions["views"]} */
export const views = [
  { order: 60, path: "words", title: "Word lists", icon: ASTERISK, key: "w", needsEveryRoom: true, show: showWords },
];

/** @type {Additions["roomCards"]} */
export const roomCards = [
  { order: 26, title: "This room's words", show: showOwnList },
  { order: 28, title: "Try a line", show: ({ room }) => tryLine(() => ({ room })).element },
];

/** @type {Additions["onSignOut"]} */
export const onSignOut = [forgetDrafts];

/** @param {Visit} visit */
function showWords(visit) {
  if (visit.subject) return showEditor(visit);
  const room = input({ placeholder: "Only rules for all rooms" });
  return [
    heading("Word lists", "A saved list is in force on every node at once.", newRulesForm("words", "list")),
    box(
      "split",
      rulesListing(visit.signal, "words", listTable).element,
      card("Try a line", tryLine(() => ({ room: room.value.trim() || null }), room).element),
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
      actionBadges({ action, trial }),
      room ? roomLink(room) : muted("all"),
      words,
      hits,
      version,
    ]),
  );
}
