// Parts of a view that load, fail, and keep themselves up to date.

import { fill, h } from "./dom.js";
import { number, problemOf } from "./format.js";
import { box, button, muted } from "./parts.js";

/** @import { Child } from "./types.js" */

const RETRY_MS = 3000;
const MAX_REMEMBERED_PAGES = 1000;

/** Whether the node was away or in trouble, so that the same request may work later. @param {unknown} error */
const mayPass = (error) => Object(error).code === "unreachable" || Object(error).status >= 500;

export const loading = () => h("p", { class: "state loading" }, "Loading…");

/** @type {(error: unknown, retry: () => unknown) => HTMLElement} */
export const failure = (error, retry) =>
  h(
    "div",
    { class: "failure", role: "alert" },
    h("p", {}, problemOf(error)),
    button("Try again", retry, { class: "small" }),
  );

/**
 * Runs `step` now, and `interval` ms after each run while the tab is in sight. Runs never overlap.
 * @param {AbortSignal} signal @param {number} interval 0 is only when asked, and until the node answers again.
 * @param {() => Promise<void>} step @param {(error: unknown) => void} failed
 * @returns {() => void} Asks for a run at once.
 */
export function repeat(signal, interval, step, failed) {
  let [timer, wait, running, again] = [0, interval, false, false];
  async function run() {
    again = running;
    if (running || signal.aborted) return;
    clearTimeout(timer);
    running = true;
    wait = interval;
    await step().catch((error) => {
      if (mayPass(error)) wait ||= RETRY_MS;
      failed(error);
    });
    running = false;
    if (again) run();
    else if (wait) timer = setTimeout(() => document.hidden || run(), wait);
  }
  document.addEventListener("visibilitychange", () => document.hidden || !wait || run(), { signal });
  run();
  return run;
}

/**
 * Shows what `load` gives. After a failure the last answer stays, dimmed, under the error.
 * @template Data
 * @param {AbortSignal} signal @param {number} interval
 * @param {() => Promise<Data>} load @param {(data: Data) => Child} render
 */
export function region(signal, interval, load, render) {
  const [problem, content] = [box("problem"), box("content", loading())];
  let shown = "";
  async function step() {
    const data = await load();
    const latest = JSON.stringify(data);
    if (signal.aborted) return;
    fill(problem);
    if (latest !== shown) refill(content, render(data));
    shown = latest;
  }
  const refresh = repeat(signal, interval, step, (error) => {
    if (!problem.textContent?.startsWith(problemOf(error))) fill(problem, failure(error, refresh));
    if (!shown) fill(content);
  });
  return { element: box("region", problem, content), refresh };
}

/** Replaces the children, and gives the focus to the successor of the control that had it. @type {typeof fill} */
export function refill(element, ...children) {
  const identify = (/** @type {Element} */ control) => control.ariaLabel ?? control.textContent;
  const focused = element.contains(document.activeElement) ? document.activeElement : null;
  fill(element, children);
  if (!focused || !(element instanceof HTMLElement)) return;
  const controls = /** @type {HTMLElement[]} */ ([...element.querySelectorAll("a, button, input")]);
  const successor = controls.find((control) => identify(control) === identify(focused));
  if (!successor) element.tabIndex = -1;
  (successor ?? element).focus({ preventScroll: true });
}

/**
 * A listing that the node gives a page at a time. `restart` goes back to its first page, as a new search must.
 * @template {{next: string | null}} Page
 * @param {AbortSignal} signal @param {(from: string) => Promise<Page>} load @param {(page: Page) => Child} render
 */
export function paged(signal, load, render, interval = 0) {
  /** @type {string[]} */
  let starts = [];
  let hasJustTurned = false;
  const show = (/** @type {string[]} */ to) => {
    starts = to.slice(-MAX_REMEMBERED_PAGES);
    listing.refresh();
  };
  const turn = (/** @type {string[]} */ to) => {
    show(to);
    hasJustTurned = true;
    if (listing.element.getBoundingClientRect().top < 0) listing.element.scrollIntoView();
  };
  const listing = region(
    signal,
    interval,
    async () => ({ earlier: starts, page: await load(starts.at(-1) ?? "") }),
    ({ earlier, page }) => [
      render(page),
      Boolean(earlier.length || page.next) &&
        box(
          "row end padded",
          muted(`Page ${number(earlier.length + 1)}`),
          button("Previous", () => turn(earlier.slice(0, -1)), { disabled: !earlier.length }),
          button("Next", () => turn([...earlier, page.next ?? ""]), { disabled: !page.next }),
        ),
    ],
  );
  // The second half of a double tap would press whatever the turn has brought under the finger.
  const guard = (/** @type {MouseEvent} */ event) => {
    if (event.detail < 2) hasJustTurned = false;
    else if (hasJustTurned) (event.preventDefault(), event.stopPropagation());
  };
  listing.element.addEventListener("click", guard, { capture: true });
  return { ...listing, restart: () => show([]) };
}
