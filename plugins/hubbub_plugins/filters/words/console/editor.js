// Edits one word list: its options, its versions, and saving.

import {
  attempt,
  badge,
  box,
  button,
  card,
  failure,
  field,
  fill,
  h,
  heading,
  input,
  loading,
  muted,
  number,
  plural,
  quoted,
  region,
  request,
  select,
  setting,
  toast,
  toggle,
  tryLine,
  versionsCard,
} from "../../shared.js";
import { ACTIONS, openDraft, summaryOf } from "./draft.js";
import { reachBox } from "./reach.js";
import { wordShelf } from "./shelf.js";

/** @import { Draft } from "./draft.js" */
/** @import { Visit } from "../../types.js" */

// The node compiles a draft for each try, so a long one is sent only when asked.
const MAX_WORDS_WHILE_TYPING = 5000;

/** @param {Visit} visit */
export function showEditor({ subject: name, signal }) {
  const root = box("stack", loading());
  let edition = new AbortController();
  signal.addEventListener("abort", () => edition.abort());
  async function reopen() {
    try {
      const draft = await openDraft(name);
      if (signal.aborted) return;
      edition.abort();
      edition = new AbortController();
      fill(root, editor(draft, edition.signal, reopen));
    } catch (error) {
      fill(root, failure(error, reopen));
    }
  }
  reopen();
  return root;
}

/** @param {Draft} draft @param {AbortSignal} signal @param {() => Promise<void>} reopen */
function editor(draft, signal, reopen) {
  const { name } = draft;
  const [changes, body] = [badge("", "warn"), h("fieldset", { class: "split" })];

  /** Nothing can be edited meanwhile, since the list is then read afresh. @param {() => Promise<unknown>} act */
  async function exclusively(act) {
    body.disabled = save.disabled = discard.disabled = true;
    await attempt(act);
    body.disabled = false;
    showChanges();
  }
  async function saveDraft() {
    const version = await draft.save();
    if (!version) return;
    await reopen();
    toast(`Saved as version ${version}.`);
  }
  const save = button("Save", () => exclusively(saveDraft), { class: "primary" });
  const discard = button("Discard", () => exclusively(() => (draft.discard(), reopen())));

  const preview = tryLine(() => {
    const { room, trial } = draft.options;
    const judge = (/** @type {string} */ text) => request("POST", "/v1/word-preview", { text, room, name, draft: draft.document });
    // A list on trial changes no line, so it too goes as a draft.
    return { room, draft: (draft.changed || trial) && { filter: "words", costly: draft.words.size > MAX_WORDS_WHILE_TYPING, judge } };
  });
  const reach = reachBox(draft);

  function showChanges() {
    const parts = [
      draft.added.length && `${number(draft.added.length)} added`,
      draft.removed.length && `${number(draft.removed.length)} removed`,
      Object.keys(draft.changedOptions).length && "options",
    ];
    fill(changes, draft.changed && `Unsaved: ${parts.filter(Boolean).join(", ")}`);
    save.disabled = discard.disabled = !draft.changed;
  }
  function edited() {
    showChanges();
    preview.refresh();
    reach.refresh();
  }
  showChanges();

  const rules = { kind: "words", noun: "list", name, version: draft.version };
  const versions = versionsCard(signal, rules, () => (draft.discard(), reopen()));
  fill(
    body,
    box(
      "stack",
      card("Try a line", preview.element),
      wordShelf(draft, edited),
      card("What it would hit", reach.element, reach.button),
    ),
    box("stack", card("Options", optionControls(draft, edited)), versions),
  );
  const title = [h("a", { href: "#/words", class: "muted" }, "Word lists"), muted(" / "), quoted(name)];
  return [heading(title, standing(draft, signal), box("row", changes, discard, save)), body];
}

/** The version in force and its hits, which is what a trial is for. @param {Draft} draft @param {AbortSignal} signal */
function standing({ name }, signal) {
  const { element } = region(
    signal,
    3000,
    async () => (await summaryOf(name)) ?? null,
    (list) => {
      if (!list) return "A new list. Nothing is in force until you save.";
      const hits = plural(list.hits, "line");
      return `Version ${list.version} ${list.trial ? `is on trial, and would have acted on ${hits}` : `is in force, and has matched ${hits}`}.`;
    },
  );
  element.classList.add("inline");
  return element;
}

/** @param {Draft} draft @param {() => void} edited */
function optionControls(draft, edited) {
  const { options } = draft;
  const action = select(ACTIONS);
  action.value = options.action;
  const [category, room] = [
    input({ value: options.category, maxlength: 64 }),
    input({ value: options.room, placeholder: "All rooms" }),
  ];
  const switches = {
    anywhere: toggle({ checked: options.anywhere }),
    pinyin: toggle({ checked: options.pinyin }),
    homophones: toggle({ checked: options.homophones }),
    trial: toggle({ checked: options.trial }),
  };
  function oninput() {
    const switched = Object.fromEntries(Object.entries(switches).map(([name, { checked }]) => [name, checked]));
    draft.setOptions({ action: action.value, category: category.value, room: room.value.trim() || null, ...switched });
    edited();
  }
  return h(
    "div",
    { oninput },
    box("stack padded", field("On a match", action), box("pair", field("Category", category), field("Room", room))),
    setting("Anywhere", "Also inside other words, as if each were *word*.", switches.anywhere),
    setting("Pinyin", "Also Chinese words spelt in Latin letters.", switches.pinyin),
    setting("Homophones", "Also characters that sound the same.", switches.homophones),
    setting("On trial", "Count hits, and leave lines alone.", switches.trial),
  );
}
