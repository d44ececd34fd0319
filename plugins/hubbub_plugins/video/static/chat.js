// Times the demo page's chat by the picture: a live show's over it, and a replay's in the pane too.

/** @import { Client } from "../../../../gateway/hubbub/web/static/hubbub.js" */

/**
 * @typedef {object} Page What the demo page gives its plugins.
 * @property {Client} client
 * @property {string} room
 * @property {string} [token]
 * @property {HTMLElement} stage
 * @property {(data: () => object) => (line: any) => void} takeBullets
 * @property {(status: string) => (lines: any[], note?: string) => void} takeChat
 *
 * @typedef {{started_at: number, closed_at: number, parts: {position: number, at: number}[]}} Replay
 */

const NOTES = { gap: "Some messages were not archived", unread: "This show's chat cannot be read now" };
const loadComments = () => import(new URL("../danmaku/comments.js", import.meta.url).href);

/**
 * @param {Page} page @param {HTMLVideoElement} video
 * @param {() => {hls: unknown} | null} running The player, unless its picture has stopped, which must hold up no chat.
 */
export async function followLive({ client, room, takeBullets }, video, running) {
  const { followComments, videoTime } = await loadComments();
  /** @returns {number | null} The picture's date, which is the same for viewers at any delay. */
  const clock = () => (running() && video.readyState && video.currentTime ? videoTime(video, running()?.hls) : null);
  followComments({ room, chat: client, clock, show: takeBullets(() => ({ time: clock() ?? undefined })) });
}

/**
 * @param {Page} page @param {HTMLVideoElement} video @param {Replay} replay
 * @param {ReturnType<Page["takeChat"]>} fillPane @param {AbortSignal} signal
 */
export async function followReplay(page, video, { started_at, closed_at, parts }, fillPane, signal) {
  const { followComments } = await loadComments();
  if (signal.aborted) return;
  const clear = () => page.stage.querySelector("#bullets")?.replaceChildren();
  function clock() {
    if (!video.readyState) return null;
    if (video.ended) return closed_at / 1000;
    const part = parts.filter(({ position }) => position <= video.currentTime).at(-1) ?? parts[0];
    return part.at / 1000 + video.currentTime - part.position;
  }
  const comments = followComments({
    room: page.room,
    chat: page.client,
    archive: { getToken: () => page.token },
    during: { from: started_at, to: closed_at },
    clock,
    position: () => video.currentTime,
    show: page.takeBullets(() => ({})),
    list: (/** @type {any[]} */ lines, /** @type {keyof NOTES} */ trouble) => fillPane(lines, NOTES[trouble]),
  });
  video.addEventListener("seeking", clear, { signal });
  signal.addEventListener("abort", () => {
    comments.close();
    clear();
    fillPane([]);
  });
}
