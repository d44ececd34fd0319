// Finds a user by id or by the name shown, and shows their card: bans, earlier sanctions and recent lines.

import {
  actorOf,
  auditDetails,
  badge,
  box,
  button,
  card,
  empty,
  form,
  get,
  h,
  heading,
  input,
  moment,
  muted,
  path,
  query,
  quoted,
  region,
  roomLink,
  roomScope,
  senderOf,
  spaced,
  submit,
  table,
} from "../../shared.js";
import { banForm } from "./forms.js";
import { banTable, cardAddress, scopeOf } from "./page.js";

/** @import { AuditEntry, Trace, Visit } from "../../types.js" */
/** @import { Ban } from "./sanctions.js" */
/** @typedef {Pick<Trace, "at" | "room" | "id" | "text" | "status" | "reason" | "deleted"> & {shadowed: boolean}} RecentLine */

const LIMIT = 30;
const MAX_NAMESAKES = 20;
const MAX_TIMER = 2 ** 31 - 1;

/** @param {Visit} visit */
export function showUsers(visit) {
  const [user, sought] = [visit.query.get("user"), visit.query.get("find") ?? ""];
  if (user) return showCard(visit, user);
  const words = input({ required: true, maxlength: 128, value: sought, placeholder: "A name as shown, or an id", "aria-label": "Name or id", "data-main-box": true });
  const find = () => (words.value.trim() === sought ? found?.refresh() : (location.hash = `#/users${query({ find: words.value.trim() })}`));
  const found = sought ? region(visit.signal, 0, () => get(`/v1/trace${query({ name: sought, limit: 1000 })}`), ({ lines }) => namesakes(lines, sought)) : null;
  return [
    heading("Users", "One user's bans in all of your rooms, their earlier sanctions and their recent lines.", form("row", find, words, submit("Find"))),
    card("Found", found?.element ?? empty("Look for a user", "A name finds those who have lately chatted under it.")),
  ];
}

/** @param {Trace[]} lines Newest first. @param {string} sought */
function namesakes(lines, sought) {
  const latest = lines.filter((line, index) => lines.findIndex(({ user }) => user === line.user) === index);
  const rows = latest
    .slice(0, MAX_NAMESAKES)
    .map((line) => [h("a", { href: cardAddress(line.user, line.room) }, senderOf(line)), quoted(line.text), roomLink(line.room), h("time", {}, moment(line.at))]);
  return [
    rows.length ? table(["User", "Last line", "Room", "When"], rows) : empty("No one has lately chatted under that name"),
    latest.length > MAX_NAMESAKES && box("padded", muted(`These are the latest of ${latest.length} users.`)),
    box("padded", h("a", { href: cardAddress(sought) }, "Open the user whose id is ", quoted(sought))),
  ];
}

/** @param {Visit} visit @param {string} user */
function showCard(visit, user) {
  const { room, picker, prompt } = roomScope(visit, "users", { user });
  // It is read only when asked, or when a ban ends, since each look is in the audit log.
  let timer = 0;
  /** @type {() => void} */
  const refresh = () => details.refresh();
  async function read() {
    const record = await get(path`/v1/users/${user}/record` + query({ limit: LIMIT }));
    const end = Math.min(MAX_TIMER, ...record.bans.map((/** @type {Ban} */ { until }) => (until ?? Infinity) - Date.now()));
    clearTimeout(timer);
    timer = setTimeout(refresh, Math.max(end, 3000));
    return record;
  }
  const details = region(visit.signal, 0, read, ({ bans, sanctions, lines }) =>
    box(
      "stack",
      card("Bans in force", bans.length ? banTable(bans, "Where", scopeOf, refresh) : box("padded", muted("None."))),
      card("Recent lines", lines.length ? h("ol", { class: "record", tabindex: 0 }, lines.map(lineRow)) : box("padded", muted("None are on record."))),
      card("Earlier sanctions", sanctions.length ? h("ol", { class: "record", tabindex: 0 }, sanctions.map(sanctionRow)) : box("padded", muted("None."))),
    ),
  );
  const identity = region(visit.signal, 0, () => get(`/v1/trace${query({ user, limit: LIMIT })}`), ({ lines }) => lastSeen(lines));
  identity.element.classList.add("inline");
  const where = room ? ["In ", quoted(room, "strong")] : "In every room";
  return [
    heading([h("a", { href: "#/users", class: "muted" }, "Users"), muted(" / "), quoted(user)], identity.element, button("Refresh", details.refresh, { class: "small" })),
    box(
      "split person",
      details.element,
      card("New ban", [box("stack padded scope", h("p", {}, where), picker), prompt || banForm({ kind: "user", room, user }, details.refresh)]),
    ),
  ];
}

/** @param {Trace[]} lines */
function lastSeen(lines) {
  const [name, address] = [lines.find((line) => line.name)?.name, lines.find((line) => line.address)?.address];
  if (!lines.length) return "Has not chatted lately.";
  return ["Last chatted ", moment(lines[0].at), name && [" as ", quoted(name, "strong")], address && [" from ", h("code", {}, address)], "."];
}

/** @param {RecentLine} line */
function lineRow({ at, room, id, text, status, reason, deleted, shadowed }) {
  const stopped = status !== "accepted" && badge([status, reason && `: ${spaced(reason)}`], status === "held" ? "warn" : "bad");
  const trace = id && h("a", { href: `#/trace${query({ id })}` }, "Trace");
  const fate = [stopped, deleted && badge("deleted", "bad"), shadowed && badge("seen only by them", "info")];
  return h("li", {}, quoted(text, "text"), box("row why", h("time", {}, moment(at)), roomLink(room), fate, trace));
}

/** @param {AuditEntry} entry */
function sanctionRow({ at, actor, action, room, details }) {
  const deed = box("row", badge(action), "by", actorOf(actor), "in", room ? roomLink(room) : "every room", h("time", {}, moment(at)));
  return h("li", {}, deed, auditDetails(details, true));
}
