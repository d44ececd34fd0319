// The forms that ban someone, and that end a user's sessions.

import { attempt, box, check, confirmed, duration, field, form, h, input, path, quoted, request, select, submit, toast } from "../../shared.js";
import { ban } from "./sanctions.js";

const LENGTHS = [60, 600, 3600, 86_400, 604_800, 2_592_000];

const lengthChoice = () =>
  select([["", "For good"], ...LENGTHS.map((s) => /** @type {[number, string]} */ ([s, duration(s)]))]);

/** Without a `user`, it asks who. @param {{kind: string, room: string, user?: string}} scope @param {() => void} refresh */
export function banForm({ kind, room, user }, refresh) {
  const [who, length] = [input({ required: true, maxlength: 128, value: user }), lengthChoice()];
  const [reason, message] = [input({ maxlength: 500 }), input({ maxlength: 500 })];
  const [shadow, purge] = [input({ type: "checkbox" }), input({ type: "checkbox" })];
  shadow.addEventListener("change", () => (message.disabled = shadow.checked));
  async function submitted() {
    const subject = kind === "user" ? { user: user ?? who.value.trim() } : { address: who.value.trim() };
    const terms = { room: room || null, seconds: Number(length.value) || null, shadow: shadow.checked, purge: purge.checked };
    if (!(await ban(subject, { ...terms, reason: reason.value, message: shadow.checked ? "" : message.value }))) return;
    who.value = reason.value = message.value = "";
    refresh();
  }
  return form(
    "stack padded",
    () => attempt(submitted),
    user ? field("Length", length) : box("pair", field(kind === "user" ? "User id" : "IP address", who), field("Length", length)),
    field("Reason, for moderators", reason),
    field("Message, which they see", message),
    check("Shadow ban: only they see their lines", shadow),
    kind === "user" && check("Delete their lines too", purge),
    submit(room ? "Ban in this room" : "Ban in every room", "danger"),
  );
}

export function sessionForm() {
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
