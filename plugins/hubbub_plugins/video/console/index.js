// What video adds to the console.

import { showQuality } from "./quality.js";
import { showStreams } from "./streams.js";

/** @import { Additions } from "../../types.js" */

const CAMERA = "M2.5 5.5h10v9h-10zM12.5 9l5-2.5v7l-5-2.5";
const BARS = "M4 16.5v-6M8 16.5v-13M12 16.5v-9M16 16.5v-4";

/** @type {Additions["views"]} */
export const views = [
  { path: "video", title: "Video", icon: CAMERA, show: showStreams },
  { path: "playback", title: "Playback", icon: BARS, show: showQuality },
];

/** @type {Additions["auditTones"]} */
export const auditTones = [
  { action: /^video\.(stop|delete_replay)/, tone: "bad" },
  { action: /^video\.allow/, tone: "good" },
];
