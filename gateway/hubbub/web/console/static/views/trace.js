// Where did a line go: the filters that acted on it, and who was sent it.

import { get, query } from "../api.js";
import { h, quoted } from "../dom.js";
import { openDialog } from "../feedback.js";
import { moment, sentence, spaced } from "../format.js";
import { region } from "../loading.js";
import { badge, box, card, causeList, empty, field, form, heading, input, muted, roomLink, senderOf, submit } from "../parts.js";
import { actorOf } from "./audit.js";

/** @import { Child, Trace, Visit } from "../types.js" */

const MAX_LINES = 50;
/** @type {Record<string, string>} */
const VERDICT_TONES = {
  accepted: "good",
  held: "warn",
  rejected: "bad",
  rewrite: "info",
  flag: "info",
  hold: "warn",
  reject: "bad",
  shadow: "warn",
};

/** @type {Record<string, string>} */
const DEEDS = {
  rewrite: "rewrote it",
  flag: "flagged it",
  hold: "held it",
  reject: "rejected it",
  shadow: "showed it only to its sender",
};

/** @param {Visit} visit */
export function showTrace({ query: asked, signal }) {
  const [id, user, name, ref] = ["id", "user", "name", "ref"].map((name) =>
    input({ value: asked.get(name), "data-main-box": name === "id" }),
  );
  const wanted = () => query({ id: id.value.trim(), user: user.value.trim(), name: name.value.trim(), ref: ref.value.trim() });
  const search = wanted();
  const found = id.value || user.value || name.value ? results(search, signal) : null;

  function lookUp() {
    if (!id.value.trim() && !user.value.trim() && !name.value.trim()) {
      user.setCustomValidity("Give a line's id, a user, or a name.");
      user.reportValidity();
    } else if (wanted() === search) found?.refresh();
    else location.hash = `#/trace${wanted()}`;
  }
  const asking = form(
    "fields padded",
    lookUp,
    field("Line id", id),
    field("User", user),
    field("Name shown", name),
    field("Ref", ref),
    submit("Look up"),
  );
  asking.addEventListener("input", () => user.setCustomValidity(""));
  return [
    heading("Trace a line", "Which filter, rule and list version decided, and who was sent it."),
    box("card", asking),
    card(
      "What happened",
      found?.element ??
        empty("Look up a line", "By its id, or by its user and ref. A user or a name alone gives their recent lines."),
    ),
  ];
}

/** @param {string} id @param {string} room */
export function openTrace(id, room) {
  const open = new AbortController();
  openDialog("Where did it go?", results(query({ id, room }), open.signal).element).onclose = () => open.abort();
}

/** @param {string} search @param {AbortSignal} signal */
const results = (search, signal) =>
  region(
    signal,
    0,
    () => get(`/v1/trace${search}&limit=${MAX_LINES}`),
    ({ lines }) =>
      lines.length
        ? byLine(lines).map(story)
        : empty(
            "No record of that",
            "Only recent lines from viewers are traced, not those that the backend publishes.",
          ),
  );

/** A decision, or a verdict after publishing, is a record of its own. @param {Trace[]} records Newest first. */
function byLine(records) {
  /** @type {Map<unknown, Trace[]>} */
  const lines = new Map();
  for (const record of records) lines.set(record.id ?? record, [record, ...(lines.get(record.id ?? record) ?? [])]);
  return [...lines.values()];
}

/** @type {(tone: string, ...content: Child[]) => HTMLElement} */
const step = (tone, ...content) => h("li", { class: tone }, box("row", content));

/** @param {Trace[]} records One line's, oldest first. */
function story(records) {
  const sent = records.find((record) => !record.after && !record.decided_by) ?? records[0];
  const { user, id, ref, address } = sent;
  const { status } = records.filter((record) => !record.after).at(-1) ?? sent;
  const deletion = records.find((record) => record.deleted);
  const sender = h("a", { href: `#/trace${query({ user })}` }, senderOf(sent));
  return h(
    "article",
    { class: "trace" },
    box("row", deletion ? badge("Deleted", "bad") : badge(sentence(status), VERDICT_TONES[status]), quoted(sent.text, "text strong")),
    h(
      "ol",
      { class: "steps" },
      step("", "Sent by", sender, address && ["from", h("code", {}, address)], "to", roomLink(sent.room), muted(moment(sent.at))),
      [sent, ...records.filter((record) => record !== sent)].map(stepsOf),
      deletion && step("bad", deletion.deleted_by ? ["Deleted by", actorOf(deletion.deleted_by)] : "Deleted since"),
    ),
    box("row muted ids", id && ["id", h("code", {}, id)], ref && ["ref", h("code", {}, quoted(ref))]),
  );
}

/** @param {Trace} record */
function stepsOf(record) {
  const { status, steps, decided_by, after, at } = record;
  const decision = status === "accepted" ? "Approved by" : "Refused by";
  return [
    after && step("info", "Judged after it was published"),
    steps.map(({ filter, verdict, reason, causes }) =>
      step(
        VERDICT_TONES[verdict],
        h("code", {}, filter),
        (DEEDS[verdict] ?? verdict) + (reason ? `: ${spaced(reason)}` : ""),
        causeList(causes),
      ),
    ),
    !after && [decided_by && step("info", decision, actorOf(decided_by), muted(moment(at))), step(VERDICT_TONES[status], ending(record))],
  ];
}

/** @param {Trace} line @returns {Child} */
function ending({ status, reason, audience }) {
  if (status === "held") return "Put in the hold queue";
  if (!audience || status === "rejected") return `Not delivered: ${spaced(reason ?? "no reason given")}`;
  if (audience.everyone) return "Delivered to every bucket";
  const { buckets, users } = audience;
  const places = buckets.length > 0 && `bucket${buckets.length > 1 ? "s" : ""} ${buckets.join(", ")}`;
  if (!users.length) return `Delivered to ${places || "no one"}`;
  return [`Delivered to ${places ? `${places}, and to` : ""}`, users.map((user) => quoted(user, "strong"))];
}
