// Puts a room's video, or one of its replays, on the demo page's stage.

import { Access } from "./access.js";
import { followLive, followReplay } from "./chat.js";
import { play } from "./player.js";

const LOOK_MS = 15_000;
const RETRY_MS = 2000;
/** @type {Record<string, string>} */
const STATES = {
  live: "Live",
  stalled: "Waiting for the host…",
  black: "Live · black picture",
  frozen: "Live · still picture",
  ended: "Ended",
  stopped: "Stopped by moderation",
  replay: "Replay",
  missing: "No such replay",
  unknown: "Sign in again to watch",
  forbidden: "You may not watch this",
};
/** @type {Record<number, string>} */
const REFUSALS = { 401: "unknown", 403: "forbidden", 404: "missing", 410: "stopped" };

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {object} fields
 * @returns {HTMLElementTagNameMap[Tag]}
 */
const make = (tag, fields) => Object.assign(document.createElement(tag), fields);

/** @param {import("./chat.js").Page} page */
export default function (page) {
  const { client, room, stage } = page;
  const replay = new URLSearchParams(location.search).get("replay");
  const fillPane = replay ? page.takeChat("Replay") : null;
  const access = new Access(new URL(`../v1/video/${encodeURIComponent(room)}/`, import.meta.url), () => page.token);
  /** The answer, or the state that stands for its refusal, or undefined if the node does not say. @param {string} path */
  const read = async (path) =>
    fetch(await access.address(path), { signal: AbortSignal.timeout(LOOK_MS) })
      .then((answer) => (answer.ok ? answer.json() : REFUSALS[answer.status] && { refused: REFUSALS[answer.status] }))
      .catch(() => undefined);
  /** @param {string} id Empty for the live show. */
  function pageOf(id) {
    const url = new URL(location.href);
    if (id) url.searchParams.set("replay", id);
    else url.searchParams.delete("replay");
    return url.href;
  }

  const video = make("video", { muted: true, autoplay: true, playsInline: true, controls: true, hidden: true });
  video.setAttribute("controlslist", "nofullscreen nodownload"); // the bullets would be left behind
  const badge = make("output", { id: "video-state" });
  const renditions = make("select", { ariaLabel: "Quality", hidden: true });
  const replays = make("select", { ariaLabel: "Replays", hidden: true });
  const enlarge = make("button", { textContent: "Full screen", hidden: !stage.requestFullscreen });
  const bar = make("div", { id: "video-bar", hidden: !replay });
  const back = make("a", { textContent: "Back to live", href: pageOf(""), hidden: !replay });
  bar.append(badge, back, replays, renditions, enlarge);
  document.head.append(make("link", { rel: "stylesheet", href: new URL("demo.css", import.meta.url).href }));
  stage.prepend(video);
  stage.append(bar);

  /** @type {Awaited<ReturnType<typeof play>> | null} */
  let player = null;
  let [playing, session, state, position, timer] = ["", new AbortController(), "", 0, 0];
  /** @type {AbortController | null} */
  let transcript = null;

  function close() {
    session.abort();
    [player, playing, session] = [null, "", new AbortController()];
    video.hidden = renditions.hidden = true;
  }

  /** @param {string} what Names it: the same again changes nothing. @param {string} folder */
  async function open(what, folder) {
    if (what === playing) return;
    close();
    const { signal } = session;
    const onFailure = () => {
      if (replay) position = video.currentTime || position;
      close();
      lookIn(RETRY_MS);
    };
    [playing, video.hidden] = [what, false];
    try {
      player = await play(video, {
        access,
        playlist: `${folder}master.m3u8`,
        beacons: replay ? `quality?${new URLSearchParams({ replay })}` : "quality",
        position,
        onRenditions(names) {
          renditions.replaceChildren(...["Auto", ...names].map((name) => new Option(name)));
          renditions.hidden = names.length < 2;
        },
        onFailure,
        signal,
      });
    } catch {
      if (!signal.aborted) onFailure();
    }
  }

  /** @param {string} now @param {string} title */
  function showState(now, title = "") {
    if (now !== state) listReplays();
    state = badge.dataset.state = now;
    badge.textContent = STATES[now] ?? "";
    if (now && title && title !== room) badge.append(make("span", { textContent: ` · ${title}` }));
    bar.hidden &&= !now;
  }

  async function listReplays() {
    const shows = (await read("replays?limit=20"))?.replays ?? [];
    const when = (/** @type {number} */ at) => new Date(at).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
    replays.replaceChildren(make("option", { text: "Replays", selected: true, disabled: true }));
    for (const { id, started_at } of shows) replays.append(new Option(when(started_at), id, false, id === replay));
    replays.hidden = !shows.length;
    bar.hidden &&= replays.hidden;
  }

  /** @param {number} ms */
  function lookIn(ms) {
    clearTimeout(timer);
    timer = setTimeout(() => (document.hidden && ms === LOOK_MS ? lookIn(ms) : look()), ms);
  }

  async function look() {
    const folder = replay ? `replays/${encodeURIComponent(replay)}` : "";
    const found = await read(folder || "health");
    lookIn(found || playing ? LOOK_MS : RETRY_MS);
    if (!found) return;
    if (found.refused) {
      // A room that has had no video is only a chat, and one that cannot be entered says so itself.
      showState(replay || (state && found.refused !== "missing") ? found.refused : "");
      transcript?.abort();
      transcript = null;
      return close();
    }
    showState(replay ? "replay" : found.state, (found.show ?? found).title);
    if (replay && fillPane) {
      if (!transcript) followReplay(page, video, found, fillPane, (transcript = new AbortController()).signal);
      open(replay, `${folder}/`);
    } else if (!found.show || (found.state === "ended" && video.ended)) close();
    // A player cannot take on another ladder, or gain or lose sound, without starting again.
    else if (found.state !== "ended") open(JSON.stringify([found.show.id, found.show.renditions]), "");
  }

  renditions.onchange = () => player?.choose(renditions.value);
  enlarge.onclick = () => (document.fullscreenElement ? document.exitFullscreen() : stage.requestFullscreen());
  video.onended = () => replay || close();
  replays.onchange = () => location.assign(pageOf(replays.value));
  client.on("batch", ({ room: from, events, history }) => {
    if (from === room && !history && events.some((event) => event.kind === "notice" && event.data?.video)) look();
  });
  listReplays();
  look();
  if (!replay) followLive(page, video, () => (state === "stalled" ? null : player));
}
