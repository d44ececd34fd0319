// The lists of banned users and addresses.

import { attempt, box, button, card, empty, get, h, heading, moment, muted, paged, query, quoted, roomLink, roomScope, table } from "../../shared.js";
import { banForm, sessionForm } from "./forms.js";
import { lengthBadges, lift, subjectOf, timeLeft } from "./sanctions.js";

/** @import { Visit } from "../../types.js" */
/** @import { Ban } from "./sanctions.js" */

const PAGE = 50;
const INTERVAL = 3000;
const KINDS = {
  user: { route: "/v1/bans", label: "User id", plural: "Users" },
  address: { route: "/v1/address-bans", label: "IP address", plural: "Addresses" },
};

/** @param {string} user @param {string | null} [room] */
export const cardAddress = (user, room) => `#/users${query({ user, room })}`;

/** @param {Visit} visit */
export function showBans(visit) {
  const chosen = visit.query.get("kind") === "address" ? "address" : "user";
  const kind = KINDS[chosen];
  const { room, picker, prompt } = roomScope(visit, "bans", { kind: chosen });
  const about = room
    ? ["Those in ", quoted(room, "strong"), " alone."]
    : "Those that hold in every room. Name a room to see its own.";
  if (prompt) return [heading("Bans", "Each room has its own.", picker), box("card", prompt)];

  /** @param {Ban} ban */
  const subject = ({ user, address = "" }) => (user ? h("a", { href: cardAddress(user, room) }, quoted(user)) : quoted(address, "strong"));
  /** @type {() => void} */
  const refresh = () => listing.refresh();
  const listing = paged(
    visit.signal,
    (after) => get(kind.route + query({ room, after, limit: PAGE })).then((page) => ({ ...page, bans: ticking(page.bans) })),
    ({ bans }) => (bans.length ? banTable(bans, kind.label, subject, refresh) : empty(`No ${kind.plural.toLowerCase()} are banned here`)),
    INTERVAL,
  );
  const tabs = Object.entries(KINDS).map(([name, { plural }]) =>
    h("a", { href: `#/bans${query({ kind: name, room })}`, "aria-current": name === chosen && "true" }, plural),
  );
  return [
    heading("Bans", about, picker),
    box(
      "split",
      card("In force", listing.element, box("tabs", tabs)),
      box(
        "stack",
        card("New ban", banForm({ kind: chosen, room }, listing.refresh)),
        visit.me.everywhere && card("Sessions and tokens", sessionForm()),
      ),
    ),
  ];
}

/** A listing is drawn again only when its data changes, so the time that is left is made part of it. @param {Ban[]} bans */
const ticking = (bans) => bans.map((ban) => ({ ...ban, left: timeLeft(ban) }));

/** @param {Ban} ban */
export const scopeOf = ({ room }) => (room ? roomLink(room) : h("strong", {}, "Every room"));

/** @param {Ban[]} bans @param {string} title @param {(ban: Ban) => HTMLElement} first @param {() => void} refresh */
export function banTable(bans, title, first, refresh) {
  const rows = bans.map((ban) => [
    first(ban),
    box("", ban.reason ? quoted(ban.reason) : muted("none given"), ban.message && h("small", {}, "They see: ", quoted(ban.message))),
    h("time", {}, moment(ban.at)),
    lengthBadges(ban),
    button("Lift", () => attempt(() => lift(subjectOf(ban), ban)).then(refresh), {
      class: "small",
      "aria-label": `Lift the ban of ${ban.user ?? ban.address}${first === scopeOf ? ` in ${ban.room ?? "every room"}` : ""}`,
    }),
  ]);
  return table([title, "Reason", "Since", "Lasts", "#"], rows);
}
