// The adapter for DPlayer.

import { MODES, readColor } from "./comment.js";
import { followComments, settle, videoTime } from "./comments.js";

/** @import { Options } from "./comments.js" */

/** Spread these into DPlayer's options: they turn its comment layer on, with no server of its own. */
export const dplayerOptions = {
  danmaku: {},
  apiBackend: { read: (/** @type {any} */ request) => request.success([]) },
};

/** @param {any} player @param {Options} options */
export function attachDPlayer(player, options) {
  const layer = player.danmaku;
  if (!layer) throw new Error("create the DPlayer with ...dplayerOptions");

  const comments = followComments({
    clock: () => videoTime(player.video, player.plugins.hls),
    position: () => player.video.currentTime,
    ...options,
    show({ text, color, mode, mine }) {
      const before = layer.container.lastElementChild;
      layer.draw({
        // DPlayer writes this to innerHTML.
        text: layer.htmlEncode(text),
        // It takes 0 for no colour, and uses only the last six digits.
        color: parseInt(`1${color.slice(1)}`, 16),
        type: MODES.indexOf(mode),
        border: mine && `2px solid ${player.options.theme}`,
      });
      const item = layer.container.lastElementChild;
      // Emptied, not removed: its lane is freed when its animation ends.
      if (item !== before) return () => item.replaceChildren();
    },
  });

  // DPlayer's own would draw the text at once, whatever the filters say.
  layer.send = async (/** @type {any} */ { text, color, type }, /** @type {(() => void) | undefined} */ done) => {
    const sending = comments.send(text, { color: readColor(color), mode: MODES[type] });
    if (await settle(sending, (why) => player.notice(why))) done?.();
  };
  player.on("destroy", comments.close);
  return comments;
}
