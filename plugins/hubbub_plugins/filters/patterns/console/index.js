// The console's view of pattern sets.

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
  path,
  quoted,
  roomLink,
  rulesListing,
  table,
  tryLine,
} from "../../shared.js";
import { forgetDrafts, showEditor } from "./editor.js";

/** @import { Additions, Visit } from "../../types.js" */
/** @typedef {{name: string, action: string, trial: boolean, room: string | null, ready: string[]} & Record<"patterns" | "hits" | "version", number>} Summary */

const BRACES = "M7.5 3.5C5 3.5 6.5 10 3.5 10c3 0 1.5 6.5 4 6.5M12.5 3.5c2.5 0 1 6.5 4 6.5-3 0-1.5 6.5-4 6.5";

/** @type {Additions["views"]} */
export const views = [{ order: 62, path: "patterns", title: "Patterns", icon: BRACES, key: "p", needsEveryRoom: true, show }];

/** @type {Additions["onSignOut"]} */
export const onSignOut = [forgetDrafts];

/** @param {Visit} visit */
function show(visit) {
  if (visit.subject) return showEditor(visit);
  const room = input({ placeholder: "Only rules for all rooms" });
  return [
    heading("Patterns", "Regular expressions, and ready-made rules for links and contact details.", newRulesForm("patterns", "set")),
    box(
      "split",
      rulesListing(visit.signal, "patterns", setTable).element,
      card("Try a line", tryLine(() => ({ room: room.value.trim() || null }), room).element),
    ),
  ];
}

/** @param {Summary[]} sets */
function setTable(sets) {
  if (!sets.length) return empty("There are no sets yet", "Name one above, then tick a ready-made rule or write a pattern.");
  return table(
    ["Set", "Action", "Room", "#Patterns", "#Hits", "#Version"],
    sets.map((set) => [
      box("", h("a", { href: path`#/patterns/${set.name}` }, quoted(set.name)), h("small", {}, set.ready.join(", "))),
      actionBadges(set),
      set.room ? roomLink(set.room) : muted("all"),
      set.patterns,
      set.hits,
      set.version,
    ]),
  );
}
