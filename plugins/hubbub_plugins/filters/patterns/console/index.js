// The console's view of pattern sets.

import { rulesPage } from "../../shared.js";
import { forgetDrafts, showEditor } from "./editor.js";

/** @import { Additions, Visit } from "../../types.js" */

const BRACES = "M7.5 3.5C5 3.5 6.5 10 3.5 10c3 0 1.5 6.5 4 6.5M12.5 3.5c2.5 0 1 6.5 4 6.5-3 0-1.5 6.5-4 6.5";

/** @type {Additions["views"]} */
export const views = [{ order: 62, path: "patterns", title: "Patterns", icon: BRACES, key: "p", needsEveryRoom: true, show }];

/** @type {Additions["onSignOut"]} */
export const onSignOut = [forgetDrafts];

/** @param {Visit} visit */
function show(visit) {
  if (visit.subject) return showEditor(visit);
  return rulesPage(visit.signal, {
    kind: "patterns",
    noun: "set",
    title: "Patterns",
    about: "Regular expressions, and ready-made rules for links and contact details.",
    hint: "Name one above, then tick a ready-made rule or write a pattern.",
    counted: "Patterns",
    noteOf: ({ ready }) => ready.join(", "),
  });
}
