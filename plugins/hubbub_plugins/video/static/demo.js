// Puts a room's video, or one of its replays, on the demo page's stage.

import { play } from "./player.js";

/** @import { Client } from "../../../../gateway/hubbub/web/static/hubbub.js" */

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
};

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {object} fields
 * @returns {HTMLElementTagNameMap[Tag]}
 */
const make = (tag, fields) => Object.assign(document.createElement(tag), fields);

/** @param {{client: Client, room: string, token?: string, stage: HTMLElement, takeBullets: (data: () => object) => (line: any) => void}} page */
export default async function ({ client, room, token, stage, takeBullets }) {
  const replay = new URLSearchParams(location.search).get("replay");
  /** @param {string} path @param {Record<string, string>} query */
  function address(path, query = {}) {
    const url = new URL(`../v1/video/${encodeURIComponent(room)}/${path}`, import.meta.url);
    url.search = `${new URLSearchParams({ ...query, ...(token && { token }) })}`;
    return url;
  }
  /** Null if there is none, and undefined if the node does not say. @param {URL} url */
  const read = (url) =>
    fetch(url).then((answer) => (answer.ok ? answer.json() : answer.status < 500 ? null : undefined)).catch(() => undefined);

  const video = make("video", { muted: true, autoplay: true, playsInline: true, controls: true, hidden: true });
  video.setAttribute("controlslist", "nofullscreen nodownload"); // the bullets would be left behind
  const badge = make("output", { id: "video-state" });
  const renditions = make("select", { ariaLabel: "Quality", hidden: true });
  const replays = make("select", { ariaLabel: "Replays", hidden: true });
  const enlarge = make("button", { textContent: "Full screen", hidden: !stage.requestFullscreen });
  const bar = make("div", { id: "video-bar", hidden: true });
  bar.append(badge, replays, renditions, enlarge);
  document.head.append(make("link", { rel: "stylesheet", href: new URL("demo.css", import.meta.url).href }));
  stage.prepend(video);
  stage.append(bar);

  /** @type {Awaited<ReturnType<typeof play>> | null} */
  let player = null;
  let [playing, session, state] = ["", new AbortController(), ""];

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
      close();
      setTimeout(look, RETRY_MS);
    };
    [playing, video.hidden] = [what, false];
    try {
      player = await play(video, {
        playlist: address(`${folder}master.m3u8`),
        beacons: address("quality", replay ? { replay } : {}),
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
    badge.textContent = [STATES[now], title !== room && title].filter(Boolean).join(" · ");
    bar.hidden &&= !now;
  }

  async function listReplays() {
    const shows = (await read(address("replays", { limit: "20" })))?.replays ?? [];
    const when = (/** @type {number} */ at) => new Date(at).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
    replays.replaceChildren(new Option(replay ? "Back to live" : "Replays", ""));
    for (const { id, started_at } of shows) replays.append(new Option(when(started_at), id, false, id === replay));
    replays.hidden = !(shows.length || replay);
    bar.hidden &&= replays.hidden;
  }

  async function look() {
    const folder = replay ? `replays/${encodeURIComponent(replay)}` : "";
    const found = await read(address(folder || "health"));
    if (found === undefined) return;
    if (replay) {
      showState(found ? "replay" : "missing", found?.title);
      return found ? open(replay, `${folder}/`) : close();
    }
    showState(found?.state ?? "", found?.show?.title);
    if (!found?.show || (found.state === "ended" && video.ended)) close();
    // A player cannot take on another ladder, or gain or lose sound, without starting again.
    else if (found.state !== "ended") open(JSON.stringify([found.show.id, found.show.renditions]), "");
  }

  renditions.onchange = () => player?.choose(renditions.value);
  enlarge.onclick = () => (document.fullscreenElement ? document.exitFullscreen() : stage.requestFullscreen());
  video.onended = () => replay || close();
  replays.onchange = () => {
    const page = new URL(location.href);
    if (replays.value) page.searchParams.set("replay", replays.value);
    else page.searchParams.delete("replay");
    location.assign(page);
  };
  client.on("batch", ({ room: from, events, history }) => {
    if (from === room && !history && events.some((event) => event.kind === "notice" && event.data?.video)) look();
  });
  setInterval(() => document.hidden || look(), LOOK_MS);
  listReplays();
  look();

  const { followComments, videoTime } = await import(new URL("../danmaku/comments.js", import.meta.url).href);
  /** @returns {number | null} The picture's date, which is the same for viewers at any delay. */
  const clock = () => (player && video.readyState > video.HAVE_NOTHING && video.currentTime ? videoTime(video, player.hls) : null);
  // A picture that has stopped must not hold up the chat about that.
  const running = () => (replay || state !== "stalled" ? clock() : null);
  const launch = takeBullets(() => ({ time: running() ?? undefined }));
  followComments({ room, chat: client, clock: running, show: launch, archive: Boolean(replay) && { token } });
}
