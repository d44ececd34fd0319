// The adapter for ArtPlayer with artplayer-plugin-danmuku.

import { MODES, readColor } from "./comment.js";
import { followComments, settle, videoTime } from "./comments.js";

/** @import { Options } from "./comments.js" */

// The plugin would wait for a free lane for ever.
const LANE_WAIT_MS = 1000;
// The plugin misses a time that falls between two slow frames, so it is given none, and is told when.
const NEVER = Number.MAX_VALUE;

/** @param {any} player @param {Options} options */
export function attachArtPlayer(player, options) {
  const plugin = player.plugins.artplayerPluginDanmuku;
  if (!plugin) throw new Error("create the ArtPlayer with artplayerPluginDanmuku()");
  const layer = plugin.config({});

  /** The plugin keeps every comment, and looks at each on every frame. */
  function forgetStale() {
    const keep = (/** @type {any} */ item) =>
      item.time !== NEVER || item.$ref || (item.$state === "ready" && performance.now() < item.patience);
    layer.queue = layer.queue.filter(keep);
    for (const state of ["wait", "ready"]) layer.states[state] = layer.states[state].filter(keep);
  }

  const comments = followComments({
    clock: () => videoTime(player.video, player.hls),
    position: () => player.video.currentTime,
    ...options,
    show({ id, text, color, mode, mine }) {
      forgetStale();
      if (plugin.isHide) return;
      // The plugin writes to textContent.
      plugin.emit({ id, text, color, mode: MODES.indexOf(mode), border: mine, time: NEVER });
      const item = layer.queue.at(-1);
      if (item?.id !== id) return;
      layer.setState(item, "ready");
      // It draws nothing while paused, and the viewer's own should outlast that.
      item.patience = mine ? Infinity : performance.now() + LANE_WAIT_MS;
      return () => {
        item.text = "";
        item.border = false;
        item.$ref?.replaceChildren();
      };
    },
  });

  const { beforeEmit, filter } = plugin.option;
  Object.assign(plugin.option, {
    async beforeEmit(/** @type {any} */ typed) {
      if (!(await beforeEmit(typed))) return false;
      const sending = comments.send(typed.text, { color: readColor(typed.color), mode: MODES[typed.mode] });
      typed.sent = true;
      return settle(sending, (why) => (player.notice.show = why));
    },
    // The plugin would draw what was typed, and not what the filters made of it.
    filter: (/** @type {any} */ comment) => !comment.sent && filter(comment),
  });
  player.on("destroy", comments.close);
  return comments;
}
