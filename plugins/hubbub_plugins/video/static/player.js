// Plays one master playlist, with hls.js where the browser has Media Source Extensions.

import { renditionName, reportPlayback } from "./beacons.js";

/** @import Hls from "hls.js" */

/**
 * @param {HTMLVideoElement} video
 * @param {object} options
 * @param {URL} options.playlist
 * @param {URL} options.beacons
 * @param {(names: string[]) => void} options.onRenditions Largest first.
 * @param {() => void} options.onFailure It has given up.
 * @param {AbortSignal} options.signal Ends it.
 */
export async function play(video, { playlist, beacons, onRenditions, onFailure, signal }) {
  /** @type {typeof Hls} */
  const Engine = (await import(new URL("hls.light.min.mjs", import.meta.url).href)).default;
  signal.throwIfAborted();
  // Two segments behind the edge, where three are usual; after a stall it gains on it by playing a little fast.
  const hls = Engine.isSupported()
    ? new Engine({ liveSyncDurationCount: 2, liveMaxLatencyDurationCount: 6, maxLiveSyncPlaybackRate: 1.1, backBufferLength: 60 })
    : null;
  const levelOf = (/** @type {string | null} */ name) => hls?.levels.findIndex((level) => renditionName(level) === name) ?? -1;
  const advise = (/** @type {string | null} */ name) => hls && (hls.autoLevelCapping = levelOf(name));
  reportPlayback(video, hls, { url: beacons, advise, signal });

  if (hls) {
    hls.on(Engine.Events.MANIFEST_PARSED, () => onRenditions(hls.levels.map(renditionName).reverse()));
    hls.on(Engine.Events.ERROR, (_, { fatal }) => fatal && onFailure());
    hls.loadSource(playlist.href);
    hls.attachMedia(video);
  } else {
    video.addEventListener("error", onFailure, { signal });
    video.src = playlist.href;
  }
  signal.addEventListener("abort", () => {
    hls?.destroy();
    video.removeAttribute("src");
    video.load();
  });
  return {
    hls,
    /** A rendition's name, or anything else to let the player and the node's advice choose. @param {string} name */
    choose: (name) => hls && (hls.nextLevel = levelOf(name)),
  };
}
