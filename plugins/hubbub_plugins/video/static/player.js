// Plays one master playlist, with hls.js where the browser has Media Source Extensions.

import { renditionName, reportPlayback } from "./beacons.js";

/** @import Hls from "hls.js" */

/**
 * @param {HTMLVideoElement} video
 * @param {object} options
 * @param {import("./access.js").Access} options.access
 * @param {string} options.playlist This and `beacons` are within the room's folder.
 * @param {string} options.beacons
 * @param {number} options.position Where to go on, or 0 for the usual place.
 * @param {(names: string[]) => void} options.onRenditions Largest first.
 * @param {() => void} options.onFailure It has given up.
 * @param {AbortSignal} options.signal Ends it.
 */
export async function play(video, { access, playlist, beacons, position, onRenditions, onFailure, signal }) {
  /** @type {typeof Hls} */
  const Engine = (await import(new URL("hls.light.min.mjs", import.meta.url).href)).default;
  const master = await access.address(playlist);
  signal.throwIfAborted();
  /** A playlist's addresses have the grant with which it was asked for. @type {(xhr: XMLHttpRequest, url: string) => Promise<void>} */
  const xhrSetup = async (xhr, url) => xhr.open("GET", await access.address(url));
  // Two segments behind the edge, where three are usual; after a stall it gains on it by playing a little fast.
  const delay = { liveSyncDurationCount: 2, liveMaxLatencyDurationCount: 6, maxLiveSyncPlaybackRate: 1.1 };
  const hls = Engine.isSupported() ? new Engine({ ...delay, backBufferLength: 60, startPosition: position || -1, xhrSetup }) : null;
  const levelOf = (/** @type {string | null} */ name) => hls?.levels.findIndex((level) => renditionName(level) === name) ?? -1;
  const advise = (/** @type {string | null} */ name) => hls && (hls.autoLevelCapping = levelOf(name));
  reportPlayback(video, hls, { address: () => access.address(beacons), advise, signal });

  if (hls) {
    hls.on(Engine.Events.MANIFEST_PARSED, () => onRenditions(hls.levels.map(renditionName).reverse()));
    hls.on(Engine.Events.ERROR, (_, { fatal }) => fatal && onFailure());
    hls.loadSource(master);
    hls.attachMedia(video);
  } else {
    video.addEventListener("error", onFailure, { signal });
    video.src = access.withToken(playlist);
    if (position) video.currentTime = position;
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
