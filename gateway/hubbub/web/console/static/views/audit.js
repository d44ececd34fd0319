// Who did what.

import { get, query } from "../api.js";
import { h, quoted } from "../dom.js";
import { duration, moment, spaced } from "../format.js";
import { paged } from "../loading.js";
import { badge, box, button, card, empty, heading, muted, roomLink, table } from "../parts.js";
import { withAdditions } from "../plugins.js";
import { roomScope } from "./scope.js";

/** @import { AuditEntry, Visit } from "../types.js" */

const PAGE = 50;
const MAX_DETAIL = 200;
const TONES = [
  { action: /delete|purge|clear|uphold|refuse|revoke|remove|disconnect/, tone: "bad" },
  { action: /approve|restore/, tone: "good" },
];

/** @param {string} actor */
export const actorOf = (actor) =>
  quoted(actor === "backend" ? "API key" : actor.replace(/^key:(.*)/, "Key $1").replace(/^user:/, ""), actor.startsWith("user:") ? "strong" : "muted");

/** @param {Visit} visit */
export function showAudit(visit) {
  const { room, picker, prompt } = roomScope(visit, "audit");
  const top = heading("Audit log", "Who did what, newest first.", picker);
  if (prompt) return [top, box("card", prompt)];
  const listing = paged(
    visit.signal,
    (before) => get(`/v1/audit${query({ room, before, limit: PAGE })}`),
    ({ entries, trimmed, incomplete }) => [
      entries.length
        ? table(["When", "Who", "Action", "Room", "Details"], entries.map(row))
        : !incomplete && empty("Nothing has been done here yet"),
      incomplete && box("padded", badge("Incomplete", "bad"), " ", muted(incomplete)),
      trimmed && box("padded", muted(`${trimmed.toLocaleString()} older entries were trimmed. A database would keep them.`)),
    ],
  );
  return [top, card("Entries", listing.element, button("Refresh", listing.refresh, { class: "small" }))];
}

/** @param {AuditEntry} entry */
function row({ at, actor, action, room, details }) {
  const tone = withAdditions("auditTones", TONES).find((each) => each.action.test(action))?.tone;
  return [
    h("time", {}, moment(at)),
    actorOf(actor),
    badge(action, tone),
    room ? roomLink(room) : muted("all"),
    auditDetails(details),
  ];
}

/** Who and what come first, and a line's id leads to its trace. @param {AuditEntry["details"]} details */
export function auditDetails({ user, text, id, ...others }, userIsKnown = false) {
  const given = Object.entries({ user: userIsKnown ? null : user, text, ...others }).filter(([, value]) => value != null && value !== "");
  const trace = Boolean(user && text) && typeof id === "string" && h("a", { href: `#/trace${query({ id })}` }, "Trace");
  return box(
    "row details",
    given.map(([name, value]) => detail(name, value)),
    trace || (id != null && detail("id", id)),
  );
}

/** @param {string} name @param {unknown} value */
function detail(name, value) {
  if (name === "seconds" && typeof value === "number") return h("span", {}, muted("for "), duration(value));
  const text = typeof value === "string" ? value : JSON.stringify(value);
  return h(
    "span",
    {},
    muted(spaced(name)),
    " ",
    quoted(text.length > MAX_DETAIL ? `${text.slice(0, MAX_DETAIL)}…` : text),
  );
}
