// The pieces that views are made of.

import { h, quoted } from "./dom.js";
import { number } from "./format.js";

/** @import { Attributes } from "./dom.js" */
/** @import { Cause, Child } from "./types.js" */

/** @type {(title: Child, about: Child, ...tools: Child[]) => HTMLElement} */
export const heading = (title, about, ...tools) =>
  h("header", { class: "heading" }, h("div", {}, h("h1", {}, title), h("p", { class: "muted" }, about)), tools);

/** @type {(title: string, body: Child, ...tools: Child[]) => HTMLElement} */
export const card = (title, body, ...tools) =>
  h("section", { class: "card", "aria-label": title }, h("header", {}, h("h2", {}, title), tools), body);

/** @type {(className: string, ...children: Child[]) => HTMLElement} */
export const box = (className, ...children) => h("div", { class: className }, children);

/** @type {(...children: Child[]) => HTMLElement} */
export const muted = (...children) => h("span", { class: "muted" }, children);

/** @type {(title: string, hint?: Child) => HTMLElement} */
export const empty = (title, hint) => box("state", h("strong", {}, title), hint && h("p", {}, hint));

/** @type {(text: Child, tone?: string) => HTMLElement} */
export const badge = (text, tone = "") => h("span", { class: `badge ${tone}` }, text);

/** @type {(label: Child, onclick: (event: MouseEvent) => unknown, attributes?: Attributes) => HTMLButtonElement} */
export const button = (label, onclick, attributes) => h("button", { type: "button", onclick, ...attributes }, label);

/** @type {(label: string, className?: string) => HTMLButtonElement} */
export const submit = (label, className = "primary") => h("button", { class: className }, label);

/** @type {(attributes?: Attributes) => HTMLInputElement} */
export const input = (attributes) =>
  h("input", { autocomplete: "off", autocapitalize: "off", spellcheck: "false", dir: "auto", ...attributes });

/** @type {(choices: [string | number, string][], attributes?: Attributes) => HTMLSelectElement} */
export const select = (choices, attributes = {}) =>
  h(
    "select",
    attributes,
    choices.map(([value, label]) => h("option", { value }, label)),
  );

/** @type {(label: string, control: HTMLElement) => HTMLElement} */
export const field = (label, control) => h("label", { class: "field" }, h("span", {}, label), control);

/** @type {(label: Child, hint: string, control: HTMLElement) => HTMLElement} */
export const setting = (label, hint, control) =>
  h("label", { class: "setting" }, h("span", {}, label, hint && h("small", {}, hint)), control);

/** @type {(attributes?: Attributes) => HTMLInputElement} */
export const toggle = (attributes) => h("input", { type: "checkbox", role: "switch", ...attributes });

/** @type {(label: string, control: HTMLInputElement) => HTMLElement} */
export const check = (label, control) => h("label", { class: "check" }, control, label);

/** A form that is not submitted again while `act` runs. @type {(className: string, act: (event: SubmitEvent) => unknown, ...children: Child[]) => HTMLFormElement} */
export function form(className, act, ...children) {
  const made = h("form", { class: className }, children);
  made.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (made.ariaBusy) return;
    made.ariaBusy = "true";
    try {
      await act(event);
    } finally {
      made.ariaBusy = null;
    }
  });
  return made;
}

/**
 * On a phone, each row becomes a block whose cells carry their headings.
 * @param {string[]} headings One that starts with `#` is a column of numbers. @param {Child[][]} rows
 */
export function table(headings, rows) {
  const columns = headings.map((text) => ({ label: text.replace("#", ""), class: text.startsWith("#") && "number" }));
  const head = columns.map(({ label, class: className }) => h(label ? "th" : "td", { scope: label ? "col" : null, class: className }, label));
  /** @type {(cell: Child, index: number) => HTMLElement} */
  const cellOf = (cell, index) =>
    h(
      "td",
      { class: columns[index].class, "data-label": columns[index].label },
      typeof cell === "number" ? number(cell) : cell,
    );
  const body = rows.map((cells) => h("tr", {}, cells.map(cellOf)));
  return box("table", h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, body)));
}

/** @param {string} room */
export const roomLink = (room) => h("a", { href: `#/rooms/${encodeURIComponent(room)}` }, quoted(room));

/** A display name in a colour that follows the user's id. @param {{user: string, name?: string}} sender */
export function nameOf({ user, name }) {
  const shown = quoted(name || user, "name");
  const hue = [...user].reduce((hue, char) => (hue * 31 + char.charCodeAt(0) * 47) % 360, 0);
  shown.style.setProperty("--hue", String(hue));
  shown.title = user;
  return shown;
}

/** @param {Cause[]} causes */
export const causeList = (causes) =>
  causes.map(({ rule, source, version, category }) => {
    const origin = [source, version && `v${version}`, category && `(${category})`].filter(Boolean).join(" ");
    return h("span", { class: "cause" }, quoted(rule, "rule"), origin && [" ", quoted(origin, "muted")]);
  });

/** Names a sender with their id, since anyone may take another's name. @param {{user: string, name?: string}} sender */
export const senderOf = ({ user, name }) =>
  name && name !== user ? [quoted(name, "strong"), " (", quoted(user), ")"] : quoted(user, "strong");
