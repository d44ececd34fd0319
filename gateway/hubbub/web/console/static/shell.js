// The frame round the views: navigation, who is signed in, and the view that the address names.

import { get } from "./api.js";
import { fill, h, quoted } from "./dom.js";
import { closeDialogs } from "./feedback.js";
import { compact, duration, sum } from "./format.js";
import { ICONS, icon } from "./icons.js";
import { listenForShortcuts, showShortcuts } from "./keys.js";
import { failure, repeat } from "./loading.js";
import { box, button, empty } from "./parts.js";
import { loadPlugins, withAdditions } from "./plugins.js";
import { logo } from "./signin.js";
import { watchTraffic } from "./traffic.js";
import { showAudit } from "./views/audit.js";
import { showHeld } from "./views/held.js";
import { showNodes } from "./views/nodes.js";
import { showOverview } from "./views/overview.js";
import { showRooms } from "./views/rooms.js";
import { showSwitches, switchesInWords } from "./views/switches.js";
import { showTrace } from "./views/trace.js";

/** @import { Me, Room, Setup, View } from "./types.js" */

const COUNTS_INTERVAL = 4000;

/** @type {View[]} */
const VIEWS = [
  { order: 10, path: "overview", title: "Overview", icon: ICONS.overview, key: "o", show: showOverview, needsEveryRoom: true },
  { order: 20, path: "rooms", title: "Rooms", icon: ICONS.rooms, key: "r", show: showRooms },
  { order: 30, path: "held", title: "Hold queue", icon: ICONS.held, key: "h", show: showHeld },
  { order: 40, path: "trace", title: "Trace a line", icon: ICONS.trace, key: "t", show: showTrace },
  { order: 70, path: "audit", title: "Audit log", icon: ICONS.audit, key: "a", show: showAudit, byRoom: true },
  { order: 80, path: "nodes", title: "Nodes", icon: ICONS.nodes, key: "n", show: showNodes, needsEveryRoom: true },
  { order: 90, path: "switches", title: "Switches", icon: ICONS.switches, key: "s", show: showSwitches, needsEveryRoom: true },
];

/**
 * @param {HTMLElement} root @param {Me} me @param {Setup} setup
 * @param {AbortSignal} session Aborts at sign-out. @param {() => void} signOut
 */
export async function openShell(root, me, setup, session, signOut) {
  const pages = await loadPlugins(setup.pages);
  const views = withAdditions("views", [...VIEWS, ...pages]).filter((view) => me.everywhere || !view.needsEveryRoom);
  if (session.aborted) return;
  const main = h("main", { tabindex: -1 });
  const { sidebar, markCurrent } = makeSidebar(views, me, session, signOut);
  let visit = new AbortController();

  function navigate() {
    visit.abort();
    visit = new AbortController();
    closeDialogs();
    const [place, search] = location.hash.replace(/^#\/?/, "").split("?");
    const view = place ? views.find(({ path }) => `${place}/`.startsWith(`${path}/`)) : views[0];
    markCurrent(view);
    try {
      const subject = decodeURIComponent(place.slice((view?.path.length ?? 0) + 1));
      document.title = `${subject || view?.title || "Not found"} · Hubbub`;
      const shown = view?.show({ me, setup, views, signal: visit.signal, subject, query: new URLSearchParams(search) });
      fill(main, shown ?? empty("There is no such page", "Or it needs a moderator of every room."));
    } catch (error) {
      fill(main, failure(error, navigate));
    }
    scrollTo(0, 0);
    main.focus({ preventScroll: true });
  }

  fill(
    root,
    box(
      "shell",
      button("Skip to the page", () => main.focus(), { class: "skip" }),
      sidebar,
      main,
    ),
  );
  session.addEventListener("abort", () => visit.abort());
  addEventListener("hashchange", navigate, { signal: session });
  listenForShortcuts(views, session);
  if (me.everywhere) watchTraffic(session);
  navigate();
}

/** @param {View[]} views @param {Me} me @param {AbortSignal} session @param {() => void} signOut */
function makeSidebar(views, me, session, signOut) {
  /** @type {Record<string, HTMLElement>} */
  const counts = { held: h("span", { class: "badge warn" }), switches: h("span", { class: "badge bad" }) };
  for (const { path, count } of views) if (count) counts[path] = h("span", { class: "badge warn" });
  const links = views.map((view) => h("a", { href: `#/${view.path}` }, icon(view.icon), view.title, counts[view.path]));
  const expiry = h("small");
  const offline = h("span", { class: "badge bad", role: "status" });
  const unfold = (/** @type {boolean} */ open) => (menu.ariaExpanded = String(open));
  /** @type {HTMLButtonElement} */
  const menu = button(icon(ICONS.menu), () => unfold(menu.ariaExpanded !== "true"), {
    class: "menu quiet",
    "aria-label": "Menu",
  });

  // These requests also find out, on any view, that the token has expired.
  async function count() {
    if (me.expires_at) expiry.textContent = `Token ends in ${duration((me.expires_at - Date.now()) / 1000)}`;
    /** @type {{rooms: Room[]}} */
    const { rooms } = await get("/v1/rooms");
    const held = sum(rooms, (room) => room.held);
    fill(counts.held, held > 0 && compact(held));
    if (me.everywhere) fill(counts.switches, switchesInWords(await get("/v1/switches")).length > 0 && "on");
    for (const view of views) if (view.count) fill(counts[view.path], await view.count().then((due) => due > 0 && compact(due)));
    fill(offline);
  }
  repeat(session, COUNTS_INTERVAL, count, () => (offline.textContent = "No answer"));

  const reach = me.everywhere ? "Every room" : `Rooms: ${me.rooms.join(", ")}`;
  const sidebar = h(
    "aside",
    { class: "sidebar" },
    box("brand", logo(), "Hubbub", offline, menu),
    h("nav", { "aria-label": "Views", onclick: () => unfold(false) }, links),
    box(
      "account",
      box("who", quoted(me.name || me.user || ""), h("small", {}, reach), expiry),
      box(
        "row",
        button("Shortcuts", () => showShortcuts(views), { class: "small" }),
        button("Sign out", signOut, { class: "small" }),
      ),
    ),
  );

  /** @param {View | undefined} current */
  function markCurrent(current) {
    links.forEach((link, index) => (link.ariaCurrent = views[index] === current ? "page" : null));
    unfold(false);
  }
  return { sidebar, markCurrent };
}
