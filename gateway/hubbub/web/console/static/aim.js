// Keeps a press from landing on a row that was not aimed at. A row that has just appeared or moved takes none.

const SETTLING_MS = 700;
const ROWS = ".queue > li, tbody tr:has(button), .setting";
// These open where a finger may be about to tap a second time.
const ROWS_UNDER_A_FINGER = `${ROWS}, .line:focus-within .actions, .toast, dialog .end, .chips li`;

let touched = false;
/** A finger does not hover, so nothing tells where it is about to land. */
export const isTouch = () => touched || !matchMedia("(hover: hover)").matches;

/** What the row is about and where it is, which a row that is drawn afresh inherits. @param {Element} row */
function placeOf(row) {
  const { top, bottom, left } = row.getBoundingClientRect();
  const subject = row.closest("[data-id]")?.getAttribute("data-id") ?? row.firstElementChild?.textContent;
  return [subject, ...[top, bottom, left].map(Math.round)].join(" ");
}

export function guardAim() {
  /** @type {Map<string, number>} */
  let placedAt = new Map();
  /** @type {WeakMap<Element, number>} */
  const stillSince = new WeakMap();
  let timer = 0;

  /** @param {boolean} byUser Rows that the user has scrolled are where the user expects them. */
  function survey(byUser) {
    const [now, before] = [performance.now(), placedAt];
    const rows = [...document.querySelectorAll(isTouch() ? ROWS_UNDER_A_FINGER : ROWS)];
    placedAt = new Map();
    for (const row of rows) {
      const place = placeOf(row);
      const since = (byUser ? stillSince.get(row) : before.get(place)) ?? now;
      stillSince.set(row, since);
      placedAt.set(place, since);
    }
    mark(rows);
  }
  /** @param {Element[]} rows */
  function mark(rows) {
    const left = (/** @type {Element} */ row) => (stillSince.get(row) ?? 0) + SETTLING_MS - performance.now();
    for (const row of document.querySelectorAll(".moved")) row.classList.remove("moved");
    const moved = rows.filter((row) => left(row) > 0);
    for (const row of moved) row.classList.add("moved");
    clearTimeout(timer);
    if (moved.length) timer = setTimeout(mark, Math.min(...moved.map(left)), moved);
  }

  new MutationObserver(() => survey(false)).observe(document.body, { childList: true, subtree: true });
  addEventListener("focusin", () => survey(true));
  addEventListener("focusout", () => setTimeout(survey, 0, true));
  addEventListener("scroll", () => survey(true), { capture: true, passive: true });
  addEventListener("pointerdown", ({ pointerType }) => (touched = pointerType !== "mouse"), { capture: true });
}
