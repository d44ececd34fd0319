// Edits one word list: its options, its versions, and saving.

import {
  attempt,
  badge,
  box,
  button,
  card,
  compact,
  confirmed,
  empty,
  failure,
  field,
  fill,
  get,
  h,
  heading,
  input,
  loading,
  moment,
  muted,
  number,
  path,
  plural,
  quoted,
  region,
  request,
  select,
  setting,
  toast,
  toggle,
} from "../../shared.js";
import { openDraft, summaryOf } from "./draft.js";
import { previewBox } from "./preview.js";
import { reachBox } from "./reach.js";
import { wordShelf } from "./shelf.js";

/** @import { Draft } from "./draft.js" */
/** @import { Visit } from "../../types.js" */

/** @type {[string, string][]} */
const ACTIONS = [
  ["mask", "Mask the word"],
  ["reject", "Reject the line"],
  ["hold", "Hold the line"],
  ["flag", "Flag the line"],
  ["allow", "Allow the word"],
];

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
    const consequence = "Someone has changed this list since you opened it. Saving replaces their version.";
    const version = await draft.save(() => confirmed("Replace a newer version?", consequence, "Replace"));
    if (!version) return;
    await reopen();
    toast(`Saved as version ${version}.`);
  }
  const save = button("Save", () => exclusively(saveDraft), { class: "primary" });
  const discard = button("Discard", () => exclusively(() => (draft.discard(), reopen())));

  const preview = previewBox(() => {
    // A list on trial changes no line, so it too goes as a draft.
    const asDraft = draft.changed || draft.options.trial;
    return { room: draft.options.room, ...(asDraft && { name, draft: draft.document }) };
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

  /** @param {number} version */
  async function rollBack(version) {
    const consequence = `Version ${version} is saved again as the newest${draft.changed ? ", and your unsaved changes are dropped" : ""}.`;
    if (!(await confirmed("Roll back?", consequence, "Roll back"))) return;
    await exclusively(async () => {
      await request("POST", path`/v1/words/${name}/rollback`, { version });
      draft.discard();
      await reopen();
      toast(`Version ${version} is back in force.`);
    });
  }
  async function remove() {
    if (!(await confirmed("Remove this list?", "Every node stops enforcing it at once.", "Remove"))) return;
    await request("DELETE", path`/v1/words/${name}`);
    draft.discard();
    location.hash = "#/words";
  }

  const versions = draft.version
    ? region(
        signal,
        0,
        () => get(path`/v1/words/${name}/versions`),
        ({ versions }) => versionList(versions, rollBack),
      ).element
    : empty("Not saved yet");
  const removal = draft.version > 0 && button("Remove list", () => attempt(remove), { class: "small quiet bad" });
  fill(
    body,
    box(
      "stack",
      card("Try a line", preview.element),
      wordShelf(draft, edited),
      card("What it would hit", reach.element, reach.button),
    ),
    box("stack", card("Options", optionControls(draft, edited)), card("Versions", versions, removal)),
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

/** @param {{version: number, at: number, bytes: number}[]} versions @param {(version: number) => unknown} rollBack */
function versionList(versions, rollBack) {
  const rows = versions.map(({ version, at, bytes }, index) => {
    const restore = button("Roll back", () => rollBack(version), {
      class: "small",
      "aria-label": `Roll back to version ${version}`,
    });
    const about = h("span", {}, `Version ${version}`, h("small", {}, `${moment(at)} · ${compact(bytes)} bytes`));
    return h("li", { class: "setting" }, about, index ? bytes > 0 && restore : badge("newest", "good"));
  });
  return h("ol", {}, rows);
}
