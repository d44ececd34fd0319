// Tells the moderator how an action went, and asks before the drastic ones.

import { h } from "./dom.js";
import { problemOf } from "./format.js";
import { ICONS, icon } from "./icons.js";
import { box, button } from "./parts.js";

/** @import { Child } from "./types.js" */

const TOAST_MS = 8000;
const toasts = /** @type {HTMLElement} */ (document.getElementById("toasts"));

/** @param {Child} message @param {{tone?: string, undo?: {label: string, act: () => unknown}}} [options] */
export function toast(message, { tone = "good", undo } = {}) {
  const dismiss = () => shown.remove();
  const shown = box(
    `toast ${tone}`,
    h("p", {}, message),
    undo && button(undo.label, () => (dismiss(), undo.act()), { class: "small", "aria-keyshortcuts": "u" }),
    button(icon(ICONS.close), dismiss, { class: "quiet small", "aria-label": "Dismiss" }),
  );
  const expire = () => (shown.matches(":hover, :focus-within") ? setTimeout(expire, TOAST_MS) : dismiss());
  setTimeout(expire, TOAST_MS);
  // One at a time, so that they cover no controls; but a success does not hide a failure.
  toasts.querySelector(tone === "bad" ? ".toast.bad" : ".toast:not(.bad)")?.remove();
  toasts.append(shown);
}

/** Runs an action, shows its failure, and says whether it worked. @param {() => Promise<unknown>} act */
export async function attempt(act) {
  try {
    await act();
    return true;
  } catch (error) {
    // The sign-in page explains a refused credential.
    if (Object(error).status !== 401) toast(problemOf(error), { tone: "bad" });
    return false;
  }
}

/** @param {string} title @param {Child} body */
export function openDialog(title, body) {
  const close = button(icon(ICONS.close), () => dialog.close(), { class: "quiet small", "aria-label": "Close" });
  /** @type {HTMLDialogElement} */
  const dialog = h("dialog", { class: "card", "aria-label": title }, h("header", {}, h("h2", {}, title), close), body);
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** @type {(title: string, consequence: Child, verb: string) => Promise<boolean>} */
export function confirmed(title, consequence, verb) {
  const cancel = button("Cancel", () => dialog.close(), { autofocus: true });
  // The second half of a double tap may land here before the question has been read.
  const agree = button(verb, (click) => click.detail < 2 && dialog.close("yes"), { class: "danger" });
  const dialog = openDialog(title, box("padded stack", h("p", {}, consequence), box("row end", cancel, agree)));
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes")));
}

export function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}

export const clearToasts = () => toasts.replaceChildren();
