// Measures a viewer's playback, reports it, and passes on the node's advice.

/** @import Hls from "hls.js" */

const EVERY_MS = 10_000;
const MOST_MS = 300_000;
const MOST_LOADS = 300;
// A longer wait between two `timeupdate`s is a pause or a stall.
const LONGEST_TICK_MS = 1500;

/** Such as `720p`, for a portrait picture too. @param {{width: number, height: number}} size */
export const renditionName = ({ width, height }) => `${Math.min(width, height)}p`;

/**
 * @param {HTMLVideoElement} video
 * @param {Hls | null} hls Without it, the browser plays HLS itself, and load times are not known.
 * @param {{address: () => Promise<string>, advise: (maxRendition: string | null) => void, signal: AbortSignal}} options
 */
export function reportPlayback(video, hls, { address, advise, signal }) {
  const session = Math.random().toString(36).slice(2);
  const openedAt = performance.now();
  const empty = () => ({ played_ms: 0, stalls: 0, stalled_ms: 0, loads_ms: /** @type {number[]} */ ([]) });
  let sums = empty();
  let [started, tickAt, stalledAt, rendition] = [false, 0, 0, ""];

  function countStall() {
    if (!stalledAt) return;
    sums.stalled_ms = Math.min(sums.stalled_ms + performance.now() - stalledAt, MOST_MS);
    stalledAt = performance.now();
  }

  /** @param {{startup_ms?: number}} more */
  async function send(more = {}) {
    countStall();
    if (!(more.startup_ms || sums.played_ms || sums.stalls || sums.stalled_ms)) return;
    const body = JSON.stringify({ ...sums, ...more, session, rendition: rendition || null });
    sums = empty();
    try {
      const response = await fetch(await address(), { method: "POST", body, keepalive: true });
      if (response.ok && !signal.aborted) advise((await response.json()).max_rendition);
    } catch {
      // A report that is lost is not worth the viewer's attention.
    }
  }

  /** @param {string} type @param {() => void} listener */
  const on = (type, listener) => video.addEventListener(type, listener, { signal });
  on("playing", () => {
    countStall();
    stalledAt = 0;
    if (!started) send({ startup_ms: Math.min(performance.now() - openedAt, MOST_MS) });
    started = true;
  });
  on("waiting", () => {
    if (!started || video.seeking || stalledAt) return;
    stalledAt = performance.now();
    sums.stalls = Math.min(sums.stalls + 1, 100);
  });
  on("pause", () => {
    countStall();
    stalledAt = 0;
  });
  on("timeupdate", () => {
    const since = performance.now() - tickAt;
    if (!video.paused && !stalledAt && since < LONGEST_TICK_MS) sums.played_ms += since;
    tickAt = performance.now();
  });
  // A report covers one rendition.
  on("resize", () => {
    if (!video.videoWidth) return;
    if (started) send();
    rendition = renditionName({ width: video.videoWidth, height: video.videoHeight });
  });
  hls?.on(/** @type {typeof Hls} */ (hls.constructor).Events.FRAG_LOADED, (_, { frag }) => {
    const { start, end } = frag.stats.loading;
    if (sums.loads_ms.length < MOST_LOADS) sums.loads_ms.push(Math.min(Math.round(end - start), MOST_MS));
  });

  const timer = setInterval(send, EVERY_MS);
  addEventListener("pagehide", () => send(), { signal });
  signal.addEventListener("abort", () => {
    clearInterval(timer);
    send();
  });
}
