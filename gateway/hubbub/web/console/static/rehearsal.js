// Shows what would become of an ordinary viewer's line. Nothing is sent or counted.

import { request } from "./api.js";
import { fill, h, quoted } from "./dom.js";
import { spaced } from "./format.js";
import { failure } from "./loading.js";
import { badge, box, causeList, field, form, input, muted, submit } from "./parts.js";

/** @import { Draft, Rehearsal } from "./types.js" */

const TYPING_PAUSE = 300;
const GRAVEST_FIRST = [
  ["reject", "Rejected", "bad"],
  ["hold", "Held", "warn"],
  ["flag", "Flagged", "info"],
  ["rewrite", "Masked", "info"],
];

/**
 * @param {() => {room: string | null, draft?: Draft | false}} findScope
 * @param {HTMLInputElement} [room] A box for the room, if the moderator chooses it.
 */
export function tryLine(findScope, room) {
  const line = input({ maxlength: 2000, placeholder: "What would this line become?", "aria-label": "Line to try" });
  const outcome = h("div", { class: "preview", role: "status" });
  let [timer, latest] = [0, 0];

  async function preview(asked = false) {
    clearTimeout(timer);
    const turn = ++latest;
    if (!line.value.trim()) return fill(outcome);
    const { room, draft } = findScope();
    if (!asked && draft && draft.costly) return fill(outcome, muted("Press Enter to try it on this long draft."));
    if (asked) fill(outcome, muted("Trying…"));
    const shown = await rehearse(line.value, room, draft).then(
      (result) => [describe(result), draft && muted("With this draft in force.")],
      (error) => failure(error, () => preview(true)),
    );
    if (turn === latest) fill(outcome, shown);
  }
  function refresh() {
    clearTimeout(timer);
    timer = setTimeout(() => line.isConnected && preview(), TYPING_PAUSE);
  }

  const controls = [box("row", line, submit("Try", "")), room && field("In the room", room)];
  const element = form("stack padded", () => preview(true), controls, outcome);
  element.addEventListener("input", refresh);
  return { element, refresh };
}

/** A draft takes its filter's turn among the others. @param {string} text @param {string | null} room @param {Draft | false} [draft] */
async function rehearse(text, room, draft) {
  /** @type {(text: string, side?: object) => Promise<Rehearsal>} */
  const ask = (text, side) => request("POST", "/v1/line-preview", { text, room, ...side });
  if (!draft) return ask(text);
  const { filter } = draft;
  const early = await ask(text, { before: filter });
  if (early.status === "rejected") return early;
  const own = early.bypassed.includes(filter) ? null : await draft.judge(early.text);
  const steps = own?.verdict ? [...early.steps, { filter, verdict: own.verdict, reason: null, causes: own.causes }] : early.steps;
  if (own?.verdict === "reject") return { ...early, steps };
  const late = await ask(own?.text ?? early.text, { after: filter });
  return { ...late, steps: [...steps, ...late.steps] };
}

/** @param {Rehearsal} result */
function describe({ status, reason, text, steps, bypassed }) {
  const verdicts = [status === "rejected" && "reject", ...steps.map(({ verdict }) => verdict)];
  const [, label, tone] = GRAVEST_FIRST.find(([verdict]) => verdicts.includes(verdict)) ?? ["", "Unchanged", "good"];
  return [
    box("row", badge(label, tone), quoted(text, "text")),
    !steps.length && reason && box("why", reason === "read_only" ? "Chat is read-only in every room." : spaced(reason)),
    steps.map(({ filter, reason, causes }) =>
      box("row why", h("code", {}, filter), causes.length ? causeList(causes) : spaced(reason ?? "")),
    ),
    bypassed.length > 0 && box("why", badge("Switch on", "warn"), ` Lines now skip ${bypassed.join(", ")}.`),
  ];
}
