// The streams: their health, stage by stage, and the frames that moderation has flagged.

import { attempt, badge, box, button, confirmed, empty, get, h, heading, moment, number } from "../../shared.js";
import { paged, path, quoted, request, roomLink, toast } from "../../shared.js";

/** @import { Visit } from "../../types.js" */
/** @typedef {{at: number, score: number, action: string, thumbnail: string}} Flag */

const EVERY_MS = 2000;
const PAGE = 20;
/** In the order in which they are listed. @type {Record<string, string>} */
const TONES = { stopped: "bad", stalled: "warn", black: "warn", frozen: "warn", live: "good", ended: "" };
/** Each with its method, its route, what it does, and what is said afterwards. */
const ACTIONS = {
  "Dismiss warnings": ["DELETE", "flags", "The flagged frames are deleted.", "Dismissed the warnings"],
  "End show": ["POST", "end", "The source is put off. The host may start another show.", "Ended the show"],
  Stop: ["PUT", "stop", "The video and its replays go off the air, and the chat is closed.", "Stopped the video"],
  "Allow again": ["DELETE", "stop", "The host may broadcast, and replays and chat are open again.", "Allowed video"],
};

/** @param {Visit} visit */
export function showStreams({ signal }) {
  /** Kept between refreshes, or they would flicker. @type {Map<string, HTMLElement>} */
  let figures = new Map();
  const listing = paged(signal, loadPage, render, EVERY_MS);

  /** @param {Awaited<ReturnType<typeof loadPage>>} page */
  function render({ streams }) {
    const before = figures;
    figures = new Map();
    /** @param {string} room @param {Flag} flag */
    const figure = (room, flag) => {
      const key = `${flag.at} ${room}`;
      return figures.set(key, before.get(key) ?? thumbnail(flag)).get(key);
    };
    if (streams.length) return box("stack", streams.map((stream) => streamCard(stream, figure)));
    return box("card", empty("No room has had video lately", ["Start a show with ", h("code", {}, "hubbub video ingest"), "."]));
  }

  /** @param {string} room @param {keyof ACTIONS} label */
  function action(room, label) {
    const [method, route, consequence, done] = ACTIONS[label];
    async function act() {
      if (!(await confirmed(`${label}?`, ["In ", quoted(room, "strong"), ". ", consequence], label))) return;
      if (await attempt(() => request(method, path`/v1/video/${room}/${route}`))) toast([done, " in ", quoted(room), "."]);
      listing.refresh();
    }
    return button(label, act, { class: label === "Stop" ? "small bad" : "small", "aria-label": `${label} in ${room}` });
  }

  /** @param {any} stream @param {(room: string, flag: Flag) => HTMLElement | undefined} figure */
  function streamCard({ room, state, since, show, stages, counts, flags }, figure) {
    const onAir = !["ended", "stopped"].includes(state);
    const about = [
      `Since ${moment(since)}`,
      show?.renditions.map((/** @type {any} */ each) => each.name).join(" "),
      ...Object.entries(counts).map(([name, count]) => count && `${name.replace("_", " ")}: ${number(count)}`),
    ];
    const tools = box(
      "row",
      flags.length > 0 && action(room, "Dismiss warnings"),
      onAir && show && action(room, "End show"),
      onAir && action(room, "Stop"),
      state === "stopped" && action(room, "Allow again"),
    );
    const body = box(
      "padded stack video-stream",
      h("div", {}, show && show.title !== room && quoted(show.title, "strong"), h("small", {}, about.filter(Boolean).join(" · "))),
      stages.length > 0 && box("row", stages.map(stage)),
      flags.length > 0 && box("row", flags.map((/** @type {Flag} */ flag) => figure(room, flag))),
    );
    const header = h("header", {}, box("row", h("h2", {}, roomLink(room)), badge(state, TONES[state])), tools);
    return h("section", { class: "card", "aria-label": room }, header, body);
  }

  return [heading("Video", "Streams that have lately changed, with those that need attention first."), listing.element];
}

/** @param {string} from */
async function loadPage(from) {
  /** @type {any[]} */
  const all = (await get("/v1/video")).streams;
  const order = Object.keys(TONES);
  const rank = (/** @type {any} */ { flagged_at, state }) => order.indexOf(state) - (flagged_at ? order.length : 0);
  all.sort((one, other) => rank(one) - rank(other) || one.room.localeCompare(other.room));
  const end = Number(from) + PAGE;
  const streams = all.slice(Number(from), end).map(async (stream) => {
    const { flags } = stream.flagged_at ? await get(path`/v1/video/${stream.room}/flags`) : { flags: [] };
    return { ...stream, flags };
  });
  return { streams: await Promise.all(streams), next: end < all.length ? String(end) : null };
}

/** @param {{name: string, fault: string | null}} stage */
const stage = ({ name, fault }) => (fault ? badge(`✕ ${name}: ${fault}`, "bad") : badge(`✓ ${name}`, "good"));

/** @param {Flag} flag */
function thumbnail({ at, score, action, thumbnail }) {
  const canvas = h("canvas", { class: action === "stop" ? "bad" : "warn", role: "img", "aria-label": `A frame that scored ${score}` });
  // Drawn, because the console's policy lets no <img> have a data: address.
  createImageBitmap(new Blob([Uint8Array.from(atob(thumbnail), (byte) => byte.charCodeAt(0))])).then((frame) => {
    Object.assign(canvas, { width: frame.width, height: frame.height }).getContext("2d")?.drawImage(frame, 0, 0);
  });
  return h("figure", {}, canvas, h("small", {}, `${action} · ${score} · ${new Date(at).toLocaleTimeString([], { hourCycle: "h23" })}`));
}
