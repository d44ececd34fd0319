// The console's view of spam models, and of their thresholds.

import {
  attempt,
  badge,
  box,
  button,
  card,
  confirmed,
  empty,
  field,
  fill,
  form,
  get,
  h,
  heading,
  input,
  muted,
  path,
  plural,
  query,
  quoted,
  region,
  request,
  requestOver,
  roomLink,
  rulesListing,
  select,
  setting,
  submit,
  table,
  toast,
  toggle,
  tryLine,
  versionsCard,
} from "../../shared.js";

/** @import { Additions, Visit } from "../../types.js" */
/** @typedef {{room?: string, category?: string, flag?: number, hold?: number, reject?: number}} Threshold */
/** @typedef {{name: string, version: number, room: string | null, trial: boolean, hits: number, labels: string[], thresholds: Threshold[]}} Model */

const FUNNEL = "M3 4h14l-5.5 6.5v5L8.5 17v-6.5z";
const ACTIONS = /** @type {const} */ (["flag", "hold", "reject"]);
const HEADINGS = ["Flag from", "Hold from", "Reject from"];
const percent = (/** @type {number} */ probability) => Number((100 * probability).toPrecision(12));

/** @type {Additions["views"]} */
export const views = [{ order: 64, path: "spam", title: "Spam", icon: FUNNEL, key: "m", needsEveryRoom: true, show }];

/** @param {Visit} visit */
function show(visit) {
  const room = input({ placeholder: "Only rules for all rooms" });
  const preview = tryLine(() => ({ room: room.value.trim() || null }), room);
  if (visit.subject) return showModel(visit, preview);
  return [
    heading("Spam", "The models, and how sure each must be to flag, hold or reject a line."),
    box("split", rulesListing(visit.signal, "spam", modelTable).element, card("Try a line", preview.element)),
  ];
}

/** @param {Model[]} models */
function modelTable(models) {
  if (!models.length) return empty("There is no model yet", ["Make one with ", h("code", {}, "hubbub spam train"), ", and push it."]);
  return table(
    ["Model", "State", "Room", "#Thresholds", "#Hits", "#Version"],
    models.map(({ name, trial, room, thresholds, hits, version }) => [
      h("a", { href: path`#/spam/${name}` }, quoted(name)),
      trial ? badge("on trial") : badge("in force", "good"),
      room ? roomLink(room) : muted("all"),
      thresholds.length,
      hits,
      version,
    ]),
  );
}

/** @param {Visit} visit @param {ReturnType<typeof tryLine>} preview */
function showModel({ subject: name, signal }, preview) {
  const address = path`/v1/spam/${name}`;
  const [standing, versions] = [h("span", {}, "\u00a0"), box("stack")];
  /** @type {Model | undefined} */
  let shown;

  /** @param {() => Promise<unknown>} send It gives null if the moderator thought better of it. */
  async function change(send) {
    await attempt(async () => (await send()) && toast("Changed on every node."));
    listing.refresh();
    preview.refresh();
  }
  /**
   * Only a colleague's change to this same threshold is worth a question.
   * @param {Model | undefined} seen @param {Threshold} threshold @param {string} method @param {string} ending
   */
  async function write(seen, threshold, method, ending = "") {
    const own = (/** @type {Model | undefined} */ model) => JSON.stringify(model?.thresholds.find((each) => scopeOf(each) === scopeOf(threshold)));
    const current = await read();
    const over = (own(current) === own(seen) ? current : seen)?.version ?? 0;
    return requestOver(over, method, `${address}/thresholds${ending}`, method === "PUT" ? threshold : undefined);
  }
  /** @param {Threshold} threshold */
  async function clear({ room, category }) {
    const [seen, scope] = [shown, { room, category }];
    const consequence = ["The next wider threshold will apply to ", quoted(scopeOf(scope), "strong"), "."];
    if (await confirmed("Remove this threshold?", consequence, "Remove")) change(() => write(seen, scope, "DELETE", query(scope)));
  }
  const editor = thresholdForm(() => shown, (threshold, seen) => change(() => write(seen, threshold, "PUT")));

  /** @param {Model | null} model */
  function render(model) {
    if (!model) return empty("No such model is in force");
    standing.textContent = `Version ${model.version} has matched ${plural(model.hits, "line")}.`;
    if (shown?.version !== model.version) {
      shown = model;
      editor.offer(model.labels.filter((label) => label !== "ham"));
      fill(versions, versionsCard(signal, { kind: "spam", noun: "model", name, version: model.version }, listing.refresh));
    }
    const onclick = (/** @type {Event} */ click) => (click.preventDefault(), change(() => request("PATCH", address, { trial: !model.trial })));
    const fallback = model.labels.includes("ham") ? "lines are flagged from 99%" : "the model does nothing";
    return [
      model.thresholds.length > 0 && thresholdTable(model.thresholds, editor.edit, clear),
      box("padded", muted(`The narrowest threshold applies. Where there is none, ${fallback}.`)),
      setting("On trial", "Count hits, and leave lines alone.", toggle({ checked: model.trial, "aria-label": "On trial", onclick })),
    ];
  }
  const read = async () => (await get("/v1/spam")).lists.find((/** @type {Model} */ model) => model.name === name) ?? null;
  const listing = region(signal, 3000, read, render);
  return [
    heading([h("a", { href: "#/spam", class: "muted" }, "Spam"), muted(" / "), quoted(name)], standing),
    box(
      "split",
      box("stack", card("Thresholds", listing.element), card("Set a threshold", editor.element)),
      box("stack", card("Try a line", preview.element), versions),
    ),
  ];
}

/** @param {Threshold} threshold */
const scopeOf = ({ room, category }) => `${category ?? "any spam"} in ${room ?? "all rooms"}`;

/** @param {Threshold[]} thresholds @param {(threshold: Threshold) => void} edit @param {(threshold: Threshold) => void} clear */
function thresholdTable(thresholds, edit, clear) {
  const rows = thresholds.map((each) => [
    quoted(scopeOf(each), "strong"),
    ...ACTIONS.map((action) => (each[action] ? `${percent(each[action])}%` : muted("never"))),
    box(
      "row end edits",
      button("Edit", () => edit(each), { class: "small", "aria-label": `Edit ${scopeOf(each)}` }),
      button("Remove", () => clear(each), { class: "small bad", "aria-label": `Remove ${scopeOf(each)}` }),
    ),
  ]);
  return table(["For", ...HEADINGS.map((text) => `#${text}`), "#"], rows);
}

/** @param {() => Model | undefined} shown @param {(threshold: Threshold, seen: Model | undefined) => unknown} set */
function thresholdForm(shown, set) {
  /** The model as it was when this edit began. @type {Model | undefined} */
  let seen;
  const [room, category] = [input({ placeholder: "All rooms" }), select([])];
  // From 1%, since 0.99 typed for 99% would stop nearly all chat.
  const limits = ACTIONS.map(() => input({ type: "number", min: 1, max: 100, step: "any", placeholder: "Never" }));
  function save() {
    const given = ACTIONS.map((action, index) => [action, Number((Number(limits[index].value) / 100).toPrecision(12)) || null]);
    const began = seen ?? shown();
    seen = undefined;
    return set({ room: room.value.trim() || undefined, category: category.value || undefined, ...Object.fromEntries(given) }, began);
  }
  const element = form(
    "stack padded",
    save,
    box("pair", field("Room", room), field("Category", category)),
    box("fields limits", limits.map((limit, index) => field(`${HEADINGS[index]}, %`, limit))),
    box("row spread", h("small", {}, "With all three empty, the model is off there."), submit("Set")),
  );
  element.addEventListener("input", () => (seen ??= shown()));
  return {
    element,
    /** @param {string[]} categories */
    offer(categories) {
      const chosen = category.value;
      fill(category, h("option", { value: "" }, "Any"), categories.map((value) => h("option", { value, selected: value === chosen }, value)));
    },
    /** @param {Threshold} threshold */
    edit(threshold) {
      seen = shown();
      [room.value, category.value] = [threshold.room ?? "", threshold.category ?? ""];
      ACTIONS.forEach((action, index) => (limits[index].value = String(percent(threshold[action] ?? 0) || "")));
      limits[0].focus();
    },
  };
}
