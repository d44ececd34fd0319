// What the pages of word lists, patterns and any other rulebook have in common.

import { get, path, request } from "./api.js";
import { h, quoted } from "./dom.js";
import { attempt, confirmed, toast } from "./feedback.js";
import { compact, moment } from "./format.js";
import { region } from "./loading.js";
import { badge, box, button, card, empty, form, heading, input, muted, roomLink, submit, table } from "./parts.js";
import { tryLine } from "./rehearsal.js";

/** @import { Child } from "./types.js" */

/** @type {Record<string, string>} */
const TONES = { mask: "info", reject: "bad", hold: "warn", allow: "good" };
const capitalized = (/** @type {string} */ word) => word[0].toUpperCase() + word.slice(1);

/** @param {{action: string, trial: boolean}} rules */
export const actionBadges = ({ action, trial }) => box("row", badge(action, TONES[action]), trial && badge("on trial"));

/** Opens the editor at `#/KIND/NAME`. @param {string} kind @param {string} noun */
export function newRulesForm(kind, noun) {
  const name = input({
    required: true,
    pattern: "[\\p{L}\\p{N}_][\\p{L}\\p{N}_.\\-]{0,63}",
    title: "1-64 letters, digits or _.-",
    placeholder: `A new ${noun}'s name`,
    "aria-label": `${capitalized(noun)} name`,
  });
  return form("row", () => (location.hash = path`#/${kind}/${name.value}`), name, submit(`New ${noun}`));
}

/**
 * The page of a rulebook whose rules are written in the console. Each row opens the editor at `#/KIND/NAME`.
 * @param {AbortSignal} signal
 * @param {{kind: string, noun: string, title: string, about: string, hint: string, counted: string, noteOf: (rules: any) => string}} page
 *   `counted` heads the column of the summary's field that is named like the `kind`.
 */
export function rulesPage(signal, { kind, noun, title, about, hint, counted, noteOf }) {
  const room = input({ placeholder: "Only rules for all rooms" });
  /** @param {any} rules */
  const row = (rules) => [
    box("", h("a", { href: path`#/${kind}/${rules.name}` }, quoted(rules.name)), noteOf(rules) && h("small", {}, quoted(noteOf(rules)))),
    actionBadges(rules),
    rules.room ? roomLink(rules.room) : muted("all"),
    rules[kind],
    rules.hits,
    rules.version,
  ];
  const headings = [capitalized(noun), "Action", "Room", `#${counted}`, "#Hits", "#Version"];
  const listing = rulesListing(signal, kind, (lists) => (lists.length ? table(headings, lists.map(row)) : empty(`There are no ${noun}s yet`, hint)));
  const preview = tryLine(() => ({ room: room.value.trim() || null }), room);
  return [heading(title, about, newRulesForm(kind, noun)), box("split", listing.element, card("Try a line", preview.element))];
}

/**
 * Changes rules that the moderator last saw at version `seen`, or 0 if there were none. If a colleague has changed
 * them since, it asks first, and gives null if the answer is no.
 * @param {number} seen @param {string} method @param {string} address @param {unknown} [body]
 */
export async function requestOver(seen, method, address, body) {
  for (;;) {
    try {
      return await request(method, `${address}${address.includes("?") ? "&" : "?"}over=${seen}`, body);
    } catch (error) {
      const { code, details } = Object(error);
      if (code !== "conflict" || details.version === undefined) throw error;
      const news = details.version ? `saved version ${details.version}` : "removed this";
      if (!(await confirmed("Replace a newer version?", `Someone has ${news} since you opened it. Going on can undo their change.`, "Replace"))) return null;
      seen = details.version;
    }
  }
}

/**
 * Cards for what is in force, and for what was removed and can be restored.
 * @param {AbortSignal} signal @param {string} kind @param {(lists: any[]) => Child} render
 */
export function rulesListing(signal, kind, render) {
  /** @param {string} name */
  async function restore(name) {
    if (await requestOver(0, "POST", path`/v1/${kind}/${name}/rollback`, {})) toast([quoted(name, "strong"), " is back in force."]);
    listing.refresh();
  }
  /** @param {{name: string, at: number}} removed */
  const removedRow = ({ name, at }) =>
    h(
      "li",
      { class: "setting" },
      h("span", {}, quoted(name, "strong"), h("small", {}, `Removed ${moment(at)}`)),
      button("Restore", () => attempt(() => restore(name)), { class: "small", "aria-label": `Restore ${name}` }),
    );
  const listing = region(
    signal,
    3000,
    () => get(`/v1/${kind}`).then(({ lists, removed = [] }) => ({ lists, removed })),
    ({ lists, removed }) =>
      box("stack", card("In force", render(lists)), removed.length > 0 && card("Removed", h("ul", {}, removed.map(removedRow)))),
  );
  return listing;
}

/**
 * The kept versions of one name, with buttons to roll back and to remove it.
 * @param {AbortSignal} signal @param {{kind: string, noun: string, name: string, version: number}} rules The `version` is the one shown, or 0.
 * @param {() => unknown} replaced Drops what is unsaved, and shows what is now in force.
 */
export function versionsCard(signal, { kind, noun, name, version: newest }, replaced) {
  if (!newest) return card("Versions", empty("Not saved yet"));
  const address = path`/v1/${kind}/${name}`;

  /** @param {number} version */
  async function rollBack(version) {
    const consequence = `Version ${version} is saved again as the newest, and any unsaved changes are dropped.`;
    if (!(await confirmed("Roll back?", consequence, "Roll back"))) return;
    if (!(await requestOver(newest, "POST", `${address}/rollback`, { version }))) return versions.refresh();
    await replaced();
    toast(`Version ${version} is back in force.`);
  }
  async function remove() {
    const consequence = "Every node stops enforcing it at once. It can be restored for 30 days.";
    if (!(await confirmed(`Remove this ${noun}?`, consequence, "Remove"))) return;
    if (!(await requestOver(newest, "DELETE", address))) return versions.refresh();
    location.hash = `#/${kind}`;
    await replaced();
  }
  /** @param {{version: number, at: number, bytes: number}} kept @param {number} index */
  function row({ version, at, bytes }, index) {
    const restore = button("Roll back", () => attempt(() => rollBack(version)), {
      class: "small",
      "aria-label": `Roll back to version ${version}`,
    });
    const about = h("span", {}, `Version ${version}`, h("small", {}, `${moment(at)} · ${compact(bytes)} bytes`));
    return h("li", { class: "setting" }, about, index ? restore : badge("newest", "good"));
  }
  const versions = region(
    signal,
    0,
    () => get(`${address}/versions`),
    ({ versions }) => h("ol", {}, versions.map(row)),
  );
  return card("Versions", versions.element, button(`Remove ${noun}`, () => attempt(remove), { class: "small quiet bad" }));
}
