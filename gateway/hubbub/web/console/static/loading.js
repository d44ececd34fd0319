// Parts of a view that load, fail, and keep themselves up to date.

import { fill, h } from "./dom.js";
import { problemOf } from "./format.js";
import { box, button } from "./parts.js";

/** @import { Child } from "./types.js" */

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
 * @param {AbortSignal} signal @param {number} interval 0 is only when asked.
 * @param {() => Promise<void>} step @param {(error: unknown) => void} failed
 * @returns {() => void} Asks for a run at once.
 */
export function repeat(signal, interval, step, failed) {
  let [timer, running, again] = [0, false, false];
  async function run() {
    again = running;
    if (running || signal.aborted) return;
    clearTimeout(timer);
    running = true;
    await step().catch(failed);
    running = false;
    if (again) run();
    else if (interval) timer = setTimeout(() => document.hidden || run(), interval);
  }
  if (interval) document.addEventListener("visibilitychange", () => document.hidden || run(), { signal });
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
 * A listing that the node gives a page at a time.
 * @template {{next: string | null}} Page
 * @param {AbortSignal} signal @param {(from: string) => Promise<Page>} load @param {(page: Page) => Child} render
 */
export function paged(signal, load, render) {
  const MAX_REMEMBERED = 1000;
  /** @type {string[]} */
  let starts = [];
  const turn = (/** @type {string[]} */ to) => {
    starts = to.slice(-MAX_REMEMBERED);
    listing.refresh();
  };
  const listing = region(
    signal,
    0,
    async () => ({ earlier: starts, page: await load(starts.at(-1) ?? "") }),
    ({ earlier, page }) => [
      render(page),
      Boolean(earlier.length || page.next) &&
        box(
          "row end padded",
          button("Previous", () => turn(earlier.slice(0, -1)), { disabled: !earlier.length }),
          button("Next", () => turn([...earlier, page.next ?? ""]), { disabled: !page.next }),
        ),
    ],
  );
  return listing;
}
