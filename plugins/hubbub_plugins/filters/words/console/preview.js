// Shows what the word lists would make of a line. Nothing is sent or counted.

import {
  badge,
  box,
  causeList,
  failure,
  field,
  fill,
  form,
  h,
  input,
  muted,
  quoted,
  request,
  submit,
} from "../../shared.js";

const TYPING_PAUSE = 300;
// The node compiles a draft for each preview, so a long one is sent only when asked.
const MAX_WORDS_WHILE_TYPING = 5000;
/** @type {Record<string, string[]>} */
const VERDICTS = {
  rewrite: ["Masked", "info"],
  flag: ["Flagged", "info"],
  hold: ["Held", "warn"],
  reject: ["Rejected", "bad"],
};

/**
 * @param {() => {room: string | null, name?: string, draft?: {words: string[]}}} findScope
 * @param {HTMLInputElement} [room] A box for the room, if the moderator chooses it.
 */
export function previewBox(findScope, room) {
  const line = input({ maxlength: 2000, placeholder: "What would this line become?", "aria-label": "Line to try" });
  const outcome = h("div", { class: "preview", role: "status" });
  let [timer, latest] = [0, 0];

  async function preview(asked = false) {
    clearTimeout(timer);
    const turn = ++latest;
    if (!line.value.trim()) return fill(outcome);
    const scope = findScope();
    if (!asked && (scope.draft?.words.length ?? 0) > MAX_WORDS_WHILE_TYPING)
      return fill(outcome, muted("Press Enter to try it on this long draft."));
    if (asked) fill(outcome, muted("Trying…"));
    const shown = await request("POST", "/v1/word-preview", { text: line.value, ...scope }).then(
      ({ verdict, text, causes }) => {
        const [label, tone] = VERDICTS[verdict] ?? ["Unchanged", "good"];
        const basis = scope.draft && muted("with this draft in force");
        return [box("row", badge(label, tone), quoted(text, "text")), box("row why", causeList(causes), basis)];
      },
      (error) => failure(error, () => preview(true)),
    );
    if (turn === latest) fill(outcome, shown);
  }
  function refresh() {
    clearTimeout(timer);
    timer = setTimeout(() => line.isConnected && preview(), TYPING_PAUSE);
  }

  const element = form(
    "stack padded",
    () => preview(true),
    box("row", line, submit("Try", "")),
    room && field("In the room", room),
    outcome,
  );
  element.addEventListener("input", refresh);
  return { element, refresh };
}
