// What word lists add to the console: the view of those in force, a room's own list, and its box to try a line.

import { rulesPage, tryLine } from "../../shared.js";
import { forgetDrafts } from "./draft.js";
import { showEditor } from "./editor.js";
import { showOwnList } from "./own.js";

/** @import { Additions, Visit } from "../../types.js" */

const ASTERISK = "M10 3v14M4 6.5l12 7M16 6.5l-12 7";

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
  return rulesPage(visit.signal, {
    kind: "words",
    noun: "list",
    title: "Word lists",
    about: "A saved list is in force on every node at once.",
    hint: "Name one above, then type its words or upload a file.",
    counted: "Words",
    noteOf: ({ category }) => category,
  });
}
