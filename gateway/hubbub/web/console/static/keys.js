// Keyboard shortcuts, and their list.

import { heldActions, lineActions } from "./actions.js";
import { h, isTyping } from "./dom.js";
import { openDialog } from "./feedback.js";
import { box } from "./parts.js";

/** @import { LineAction, View } from "./types.js" */

const ANYWHERE = [
  ["?", "This list"],
  ["/", "The page's main box"],
  ["j", "Next line, or ↓"],
  ["k", "Previous line, or ↑"],
  ["u", "Undo what was just done"],
  ["Esc", "Leave a line or a box"],
];

/** @param {LineAction[]} actions */
const keysOf = (actions) => actions.flatMap(({ key, label }) => (key ? [[key, label]] : []));

/** @param {View[]} views */
export function showShortcuts(views) {
  const places = views.flatMap(({ key, title }) => (key ? [[`g ${key}`, title]] : []));
  /** @param {string[]} shortcut */
  const entry = ([keys, meaning]) => [
    h(
      "dt",
      {},
      keys.split(" ").map((key) => h("kbd", {}, key)),
    ),
    h("dd", {}, meaning),
  ];
  const groups = Object.entries({
    Anywhere: ANYWHERE,
    "On a chat line": keysOf(lineActions()),
    "On a held line": [["a", "Approve"], ["r", "Refuse"], ...keysOf(heldActions())],
    "Go to": places,
  }).map(([title, shortcuts]) =>
    h("section", {}, h("h3", {}, title), h("dl", {}, shortcuts.map(entry))),
  );
  openDialog("Keyboard shortcuts", box("padded shortcuts", groups));
}

/** @param {string} selector @param {ParentNode} within */
const all = (selector, within = document) => /** @type {HTMLElement[]} */ ([...within.querySelectorAll(selector)]);

/**
 * A list marked `data-lines` is walked with the keys, from its "first" or "last" line. On a line, a key
 * presses the button whose `aria-keyshortcuts` names it.
 * @param {View[]} views @param {AbortSignal} signal
 */
export function listenForShortcuts(views, signal) {
  let afterG = false;

  /** Says whether the key was a shortcut. @param {KeyboardEvent} event */
  function handle(event) {
    const { key } = event;
    const target = /** @type {HTMLElement} */ (event.target);
    const going = afterG;
    afterG = false;
    if (key === "Escape" && !target.closest("dialog")) all("main")[0].focus({ preventScroll: true });
    if (isTyping(event)) return false;
    if (going) {
      const view = views.find((view) => view.key === key);
      if (view) location.hash = `#/${view.path}`;
      return Boolean(view);
    }
    const line = target.closest("[data-lines] > li");
    const step = { j: 1, k: -1, ...(line && { ArrowDown: 1, ArrowUp: -1 }) }[key];
    const controls = [...(line ? all("[aria-keyshortcuts]", line) : []), ...all("#toasts [aria-keyshortcuts]")];
    const action = controls.find((control) => control.ariaKeyShortcuts === key);
    if (key === "g") afterG = true;
    else if (key === "?") showShortcuts(views);
    else if (key === "/") all("[data-main-box]")[0]?.focus();
    else if (step) moveFrom(line, step);
    else if (!action) return false;
    else if (!event.repeat) action.click(); // a key that is held down must not empty a queue
    return true;
  }
  addEventListener("keydown", (event) => handle(event) && event.preventDefault(), { signal });
}

/** @param {Element | null} line @param {number} step */
function moveFrom(line, step) {
  const list = line?.parentElement ?? all("[data-lines]")[0];
  const lines = list ? all(":scope > li[tabindex]", list) : [];
  const start = list?.dataset.lines === "last" ? lines.length - 1 : 0;
  lines[line ? lines.findIndex((each) => each === line) + step : start]?.focus();
}
