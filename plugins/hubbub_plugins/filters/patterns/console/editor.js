// Edits one set of patterns.

import {
  attempt,
  badge,
  box,
  button,
  card,
  check,
  field,
  fill,
  get,
  h,
  heading,
  input,
  muted,
  path,
  query,
  quoted,
  region,
  request,
  requestOver,
  select,
  setting,
  toast,
  toggle,
  tryLine,
  versionsCard,
} from "../../shared.js";

/** @import { Visit } from "../../types.js" */
/** @typedef {{version: number, saved: typeof EMPTY, set: typeof EMPTY}} Draft */

const EMPTY = {
  patterns: /** @type {string[]} */ ([]),
  ready: /** @type {string[]} */ ([]),
  fields: ["text", "name", "data"],
  action: "mask",
  category: "",
  room: /** @type {string | null} */ (null),
  exact: false,
  trial: false,
};
const READY = { links: "Links", phones: "Phone numbers", qq: "QQ numbers", wechat: "WeChat ids" };
const FIELDS = { text: "The text", name: "The name", data: "The data" };
const ACTIONS = { mask: "Mask the match", reject: "Reject the line", hold: "Hold the line", flag: "Flag the line" };

/** @type {Map<string, Draft>} Those with changes, which outlast a visit to another view. */
const kept = new Map();
export const forgetDrafts = () => kept.clear();
addEventListener("beforeunload", (event) => kept.size && event.preventDefault());

/** @param {string} name @returns {Promise<number>} */
const versionOf = async (name) =>
  (await get("/v1/patterns")).lists.find((/** @type {{name: string}} */ set) => set.name === name)?.version ?? 0;

/** @param {Visit} visit */
export function showEditor({ subject: name, signal }) {
  let opening = 0; // part of the data, so that discarding a draft draws the page again
  async function open() {
    const version = await versionOf(name);
    const saved = { ...EMPTY, ...(version && (await get(path`/v1/patterns/${name}` + query({ version })))) };
    return { opening, draft: kept.get(name) ?? { version, saved, set: saved } };
  }
  function reopen() {
    kept.delete(name);
    opening++;
    page.refresh();
  }
  const page = region(signal, 0, open, ({ draft }) => box("stack", editor(name, draft, signal, reopen)));
  return page.element;
}

/** @param {Record<string, string>} labels @param {string[]} chosen */
function checkboxes(labels, chosen) {
  const boxes = Object.keys(labels).map((value) => input({ type: "checkbox", value, checked: chosen.includes(value) }));
  return {
    element: box("row links", boxes.map((each) => check(labels[each.value], each))),
    read: () => boxes.filter(({ checked }) => checked).map(({ value }) => value),
  };
}

/** @param {string} name @param {Draft} draft @param {AbortSignal} signal @param {() => void} reopen */
function editor(name, draft, signal, reopen) {
  const { set } = draft;
  const patterns = h("textarea", { class: "patterns", rows: 10, spellcheck: "false", autocapitalize: "off" }, set.patterns.join("\n"));
  const [ready, fields] = [checkboxes(READY, set.ready), checkboxes(FIELDS, set.fields)];
  const action = select(Object.entries(ACTIONS));
  action.value = set.action;
  const [category, room] = [input({ value: set.category, maxlength: 64 }), input({ value: set.room, placeholder: "All rooms" })];
  const [exact, trial] = [toggle({ checked: set.exact }), toggle({ checked: set.trial })];
  const unsaved = badge("", "warn");

  function edited() {
    // A text box would split a pattern that holds a line break, so an untouched box changes none.
    const untouched = patterns.value === draft.saved.patterns.join("\n");
    draft.set = {
      patterns: untouched ? draft.saved.patterns : patterns.value.split("\n").filter((line) => line.trim()),
      ready: ready.read(),
      fields: fields.read(),
      action: action.value,
      category: category.value.trim(),
      room: room.value.trim() || null,
      exact: exact.checked,
      trial: trial.checked,
    };
    kept.set(name, draft);
    showChanges();
    preview.refresh();
  }
  function showChanges() {
    fill(unsaved, kept.has(name) && "Unsaved");
    save.disabled = discard.disabled = !kept.has(name);
  }
  async function saveDraft() {
    const saved = await requestOver(draft.version, "PUT", path`/v1/patterns/${name}`, draft.set);
    if (!saved) return;
    toast(`Saved as version ${saved.version}.`);
    reopen();
  }
  async function saveOnce() {
    body.disabled = save.disabled = true;
    await attempt(saveDraft);
    body.disabled = false;
    showChanges();
  }
  const [save, discard] = [button("Save", saveOnce, { class: "primary" }), button("Discard", reopen)];

  const preview = tryLine(() => {
    const { room, trial } = draft.set;
    const judge = (/** @type {string} */ text) => request("POST", "/v1/pattern-preview", { text, name, draft: draft.set });
    return { room, draft: (kept.has(name) || trial) && { filter: "patterns", costly: false, judge } };
  });
  const rules = box(
    "stack padded",
    field("Patterns, one on each line", patterns),
    h("small", {}, "RE2's syntax. Write in lower case: a line is also tried without case, width and accents."),
    h("fieldset", {}, h("legend", {}, "Ready-made rules"), ready.element),
    h("fieldset", {}, h("legend", {}, "Look in"), fields.element),
  );
  const options = [
    box("stack padded", field("On a match", action), box("pair", field("Category", category), field("Room", room))),
    setting("Exact", "Only the line as it was typed.", exact),
    setting("On trial", "Count hits, and leave lines alone.", trial),
  ];
  const [rulesCard, optionsCard] = [card("Rules", rules), card("Options", options)];
  for (const each of [rulesCard, optionsCard]) each.addEventListener("input", edited);
  const versions = versionsCard(signal, { kind: "patterns", noun: "set", name, version: draft.version }, reopen);
  const body = h(
    "fieldset",
    { class: "split" },
    box("stack", card("Try a line", preview.element), rulesCard),
    box("stack", optionsCard, versions),
  );
  showChanges();
  const title = [h("a", { href: "#/patterns", class: "muted" }, "Patterns"), muted(" / "), quoted(name)];
  const standing = draft.version ? `Version ${draft.version}.` : "A new set. Nothing is in force until you save.";
  return [heading(title, standing, box("row", unsaved, discard, save)), body];
}
