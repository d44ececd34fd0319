// What a moderator can do from a chat line or a held line.

import { path, request } from "./api.js";
import { toast } from "./feedback.js";
import { ICONS } from "./icons.js";
import { senderOf } from "./parts.js";
import { withAdditions } from "./plugins.js";
import { openTrace } from "./views/trace.js";

/** @import { LineAction } from "./types.js" */

/** @type {LineAction[]} */
const OWN = [
  {
    order: 10,
    label: "Delete",
    key: "d",
    icon: ICONS.delete,
    onNotices: true,
    act: ({ room, line }) => request("DELETE", path`/v1/rooms/${room}/events/${line.id}`),
  },
  {
    order: 40,
    label: "Purge",
    key: "p",
    icon: ICONS.purge,
    tone: "bad",
    onSender: true,
    async act({ room, line }) {
      await request("POST", path`/v1/users/${line.user}/purge`, { room });
      toast(["Deleted the lines of ", senderOf(line), "."]);
    },
  },
  { order: 50, label: "Where did it go?", key: "w", icon: ICONS.trace, act: ({ room, line }) => openTrace(line.id, room) },
];

export const lineActions = () => withAdditions("lineActions", OWN);
export const heldActions = () => lineActions().filter((action) => action.onHeld);
