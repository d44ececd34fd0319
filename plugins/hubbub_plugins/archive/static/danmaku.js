// The adapter for weizhenye/Danmaku, with either of its engines.

import { followComments, videoTime } from "./comments.js";

/** @import { Options } from "./comments.js" */

/**
 * @param {any} layer
 * @param {Options & {hls?: any, style?: Record<string, unknown>}} options `style` is Danmaku's, for every comment.
 */
export function attachDanmaku(layer, { hls, style, ...options }) {
  const video = layer.media;

  /** Danmaku keeps every comment, and would show it again after a seek, as the schedule does. @param {number} count */
  function forget(count) {
    layer.comments.splice(0, count);
    layer._.position = 0;
  }
  const forgetAll = () => layer.comments && forget(Infinity);

  const comments = followComments({
    clock: () => (video ? videoTime(video, hls) : null),
    position: () => video?.currentTime,
    ...options,
    show({ text, color, mode }) {
      if (!layer.container) return close();
      if (!layer._.visible) return;
      forget(layer._.position);
      // Danmaku writes to textContent, or to a canvas.
      const colored = layer.engine === "canvas" ? { fillStyle: color } : { color };
      const direction = mode === "scroll" ? "rtl" : mode;
      layer.emit({ text, mode: direction, time: video?.currentTime, style: { ...style, ...colored } });
      const item = layer.comments.at(-1);
      return () => {
        item.text = "";
        item.node?.replaceChildren();
        item.canvas &&= document.createElement("canvas");
      };
    },
  });

  function close() {
    comments.close();
    video?.removeEventListener("seeking", forgetAll);
  }

  video?.addEventListener("seeking", forgetAll);
  return { ...comments, close };
}
