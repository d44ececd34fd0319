// Bans of users and addresses, and ending a user's sessions.

import {
  attempt,
  badge,
  box,
  button,
  card,
  check,
  confirmed,
  duration,
  empty,
  field,
  form,
  get,
  h,
  heading,
  input,
  moment,
  muted,
  paged,
  path,
  query,
  quoted,
  request,
  roomScope,
  select,
  submit,
  table,
  toast,
} from "../../shared.js";

/** @import { Visit } from "../../types.js" */
/** @typedef {{user?: string, address?: string, reason: string, at: number, until: number | null}} Ban */

const PAGE = 50;
const LENGTHS = [60, 600, 3600, 86_400, 604_800, 2_592_000];
const KINDS = {
  user: { route: "/v1/bans", label: "User id", plural: "Users" },
  address: { route: "/v1/address-bans", label: "IP address", plural: "Addresses" },
};
/** @typedef {typeof KINDS.user} Kind */

const lengthChoice = () =>
  select([["", "For good"], ...LENGTHS.map((s) => /** @type {[number, string]} */ ([s, duration(s)]))]);

/** @param {Visit} visit */
export function showBans(visit) {
  const chosen = visit.query.get("kind") === "address" ? "address" : "user";
  const kind = KINDS[chosen];
  const { room, picker, prompt } = roomScope(visit, "bans", { kind: chosen });
  const about = room
    ? ["Those in ", quoted(room, "strong"), " alone."]
    : "Those that hold in every room. Name a room to see its own.";
  if (prompt) return [heading("Bans", "Each room has its own.", picker), box("card", prompt)];

  /** @param {string} subject */
  async function lift(subject) {
    const lifted = await attempt(() => request("DELETE", kind.route + path`/${subject}` + query({ room })));
    if (lifted) toast(["Lifted the ban of ", quoted(subject, "strong"), "."]);
    listing.refresh();
  }
  const listing = paged(
    visit.signal,
    (after) => get(kind.route + query({ room, after, limit: PAGE })),
    ({ bans }) => (bans.length ? banTable(bans, kind, lift) : empty(`No ${kind.plural.toLowerCase()} are banned here`)),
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
        card("New ban", banForm(kind, room, listing.refresh)),
        visit.me.everywhere && card("Sessions and tokens", sessionForm()),
      ),
    ),
  ];
}

/** @param {Ban[]} bans @param {Kind} kind @param {(subject: string) => unknown} lift */
function banTable(bans, kind, lift) {
  const rows = bans.map(({ user, address, reason, at, until }) => {
    const subject = user ?? address ?? "";
    return [
      quoted(subject, "strong"),
      reason ? quoted(reason) : muted("none given"),
      h("time", {}, moment(at)),
      until ? badge(`${duration((until - Date.now()) / 1000)} left`, "warn") : badge("for good", "bad"),
      button("Lift", () => lift(subject), { class: "small", "aria-label": `Lift the ban of ${subject}` }),
    ];
  });
  return table([kind.label, "Reason", "Since", "Lasts", "#"], rows);
}

/** @param {Kind} kind @param {string} room @param {() => void} refresh */
function banForm(kind, room, refresh) {
  const [subject, reason, length] = [
    input({ required: true, maxlength: 128 }),
    input({ maxlength: 500 }),
    lengthChoice(),
  ];
  const purge = input({ type: "checkbox" });
  async function ban() {
    const who = subject.value.trim();
    const terms = {
      room: room || null,
      seconds: Number(length.value) || null,
      reason: reason.value,
      purge: purge.checked,
    };
    const put = (force = false) => request("PUT", kind.route + path`/${who}`, { ...terms, force });
    try {
      await put();
    } catch (error) {
      if (Object(error).code !== "shared_address") throw error;
      const consequence = [
        quoted(who, "strong"),
        " is a proxy that is not in server.trusted_proxies, so every viewer behind it would be banned.",
      ];
      if (!(await confirmed("Ban everyone behind this proxy?", consequence, "Ban them all"))) return;
      await put(true);
    }
    toast(["Banned ", quoted(who, "strong"), "."]);
    subject.value = reason.value = "";
    refresh();
  }
  return form(
    "stack padded",
    () => attempt(ban),
    box("pair", field(kind.label, subject), field("Length", length)),
    field("Reason", reason),
    kind === KINDS.user && check("Delete their lines too", purge),
    submit(room ? "Ban in this room" : "Ban in every room", "danger"),
  );
}

function sessionForm() {
  const [user, length] = [input({ required: true, maxlength: 128 }), lengthChoice()];
  /** @type {Record<string, (id: string) => Promise<void>>} */
  const actions = {
    async Disconnect(id) {
      await request("POST", path`/v1/users/${id}/disconnect`, {});
      toast(["Disconnected ", quoted(id, "strong"), "."]);
    },
    async Revoke(id) {
      const consequence = [
        quoted(id, "strong"),
        " is disconnected, and every token issued to them until now is refused.",
      ];
      if (!(await confirmed("Revoke their tokens?", consequence, "Revoke"))) return;
      await request("POST", path`/v1/users/${id}/disconnect`, { revoke: true, seconds: Number(length.value) || null });
      toast(["Revoked the tokens of ", quoted(id, "strong"), "."]);
    },
    async Restore(id) {
      await request("DELETE", path`/v1/users/${id}/revocation`);
      toast(["The tokens of ", quoted(id, "strong"), " work again."]);
    },
  };
  return form(
    "stack padded",
    ({ submitter }) => attempt(() => actions[submitter?.textContent ?? "Disconnect"](user.value.trim())),
    h(
      "p",
      { class: "muted" },
      "A disconnected user may come back. Revoking refuses their tokens too, until you restore them.",
    ),
    box("pair", field("User", user), field("Revoke for", length)),
    box("row even", submit("Disconnect", ""), submit("Revoke", "bad"), submit("Restore", "")),
  );
}
