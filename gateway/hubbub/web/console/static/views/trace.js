// Where did a line go: the filters that acted on it, and who was sent it.

import { get, query } from "../api.js";
import { h, quoted } from "../dom.js";
import { openDialog } from "../feedback.js";
import { moment, sentence, spaced } from "../format.js";
import { region } from "../loading.js";
import { badge, box, card, causeList, empty, field, form, heading, input, muted, roomLink, submit } from "../parts.js";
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
  const [id, user, ref] = ["id", "user", "ref"].map((name) =>
    input({ value: asked.get(name), "data-main-box": name === "id" }),
  );
  const wanted = () => query({ id: id.value.trim(), user: user.value.trim(), ref: ref.value.trim() });
  const search = wanted();
  const found = id.value || user.value ? results(search, signal) : null;

  function lookUp() {
    if (!id.value.trim() && !user.value.trim()) {
      user.setCustomValidity("Give a line's id, or a user.");
      user.reportValidity();
    } else if (wanted() === search) found?.refresh();
    else location.hash = `#/trace${wanted()}`;
  }
  const asking = form(
    "fields padded",
    lookUp,
    field("Line id", id),
    field("User", user),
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
        empty("Look up a line", "By its id, or by its user and ref. A user alone gives their recent lines."),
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
        ? lines.map(story)
        : empty(
            "No record of that",
            "Only recent lines from viewers are traced, not those that the backend publishes.",
          ),
  );

/** @param {Trace} line */
function story(line) {
  const { status, user, id, ref, steps, deleted, decided_by, after } = line;
  /** @type {(tone: string, ...content: Child[]) => HTMLElement} */
  const step = (tone, ...content) => h("li", { class: tone }, box("row", content));
  const sender = h("a", { href: `#/trace${query({ user })}` }, quoted(user));
  return h(
    "article",
    { class: "trace" },
    box("row", badge(sentence(status), VERDICT_TONES[status]), quoted(line.text, "text strong")),
    h(
      "ol",
      { class: "steps" },
      step("", "Sent by", sender, "to", roomLink(line.room), muted(moment(line.at))),
      steps.map(({ filter, verdict, reason, causes }) =>
        step(
          VERDICT_TONES[verdict],
          h("code", {}, filter),
          (DEEDS[verdict] ?? verdict) + (reason ? `: ${spaced(reason)}` : ""),
          causeList(causes),
        ),
      ),
      decided_by && !after && step("info", status === "accepted" ? "Approved by" : "Refused by", actorOf(decided_by)),
      after ? step("info", "Judged after it was published") : step(VERDICT_TONES[status], ending(line)),
      deleted && step("bad", "Deleted since"),
    ),
    box("row muted ids", id && ["id", h("code", {}, id)], ref && ["ref", h("code", {}, quoted(ref))]),
  );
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
