// The adapter for ArtPlayer with artplayer-plugin-danmuku.

import { MODES, readColor } from "./comment.js";
import { followComments, settle, videoTime } from "./comments.js";

/** @import { Options } from "./comments.js" */

// The plugin would wait for a free lane for ever.
const LANE_WAIT_MS = 1000;

/** @param {any} player @param {Options} options */
export function attachArtPlayer(player, options) {
  const plugin = player.plugins.artplayerPluginDanmuku;
  if (!plugin) throw new Error("create the ArtPlayer with artplayerPluginDanmuku()");
  const layer = plugin.config({});
  /** Ours in the plugin's queue, and when each went in. @type {Map<any, number>} */
  const queued = new Map();

  /** The plugin keeps every comment, and looks at each on every frame. @param {any} item */
  function forget(item) {
    layer.makeWait(item);
    layer.states.wait = layer.states.wait.filter((/** @type {any} */ each) => each !== item);
    layer.queue.splice(layer.queue.indexOf(item) >>> 0, 1);
    queued.delete(item);
  }

  /** Not one that is being placed, which has an element while it is still `ready`. */
  function forgetStale() {
    for (const [item, since] of queued) {
      if (!item.$ref && (item.$state === "wait" || performance.now() - since > LANE_WAIT_MS)) forget(item);
    }
  }

  const comments = followComments({
    clock: () => videoTime(player.video, player.hls),
    ...options,
    show({ id, text, color, mode, mine }) {
      forgetStale();
      if (plugin.isHide) return;
      // The plugin writes to textContent. It is given a time that never comes, and is told when.
      plugin.emit({ id, text, color, mode: MODES.indexOf(mode), border: mine, time: Number.MAX_VALUE });
      const item = layer.queue.at(-1);
      if (item?.id !== id) return;
      layer.setState(item, "ready");
      queued.set(item, performance.now());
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
