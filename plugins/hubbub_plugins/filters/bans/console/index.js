// What bans add to the console: their view, a user's card, buttons on a line, and marks on its sender.

import { duration, select } from "../../shared.js";
import { cardAddress, showBans } from "./page.js";
import { ban, banMarks } from "./sanctions.js";
import { showUsers } from "./users.js";

/** @import { Additions } from "../../types.js" */

const TIMEOUTS = [60, 600, 3600, 86_400];
const NO_ENTRY = "M3 10a7 7 0 1 0 14 0 7 7 0 1 0-14 0M5 5l10 10";
const PERSON = "M7 6.5a3 3 0 1 0 6 0 3 3 0 1 0-6 0M4 17a6 5 0 0 1 12 0";
const CLOCK = "M3 10a7 7 0 1 0 14 0 7 7 0 1 0-14 0M10 6v4l2.5 2";

/** @type {Additions["views"]} */
export const views = [
  { order: 45, path: "users", title: "Users", icon: PERSON, key: "u", show: showUsers },
  { order: 50, path: "bans", title: "Bans", icon: NO_ENTRY, key: "b", byRoom: true, show: showBans },
];

/** @type {Additions["senderMarks"]} */
export const senderMarks = [{ find: banMarks }];

/** @type {Additions["lineActions"]} */
export const lineActions = [
  {
    order: 20,
    label: "Time out",
    key: "t",
    icon: CLOCK,
    onSender: true,
    control: timeoutChoice,
    act: ({ room, line, value }) => ban(line, { room, seconds: Number(value) }),
  },
  {
    order: 30,
    label: "Ban",
    key: "b",
    icon: NO_ENTRY,
    tone: "bad",
    onSender: true,
    onHeld: true,
    act: ({ room, line }) => ban(line, { room }),
  },
  {
    order: 47,
    label: "User",
    key: "c",
    icon: PERSON,
    onSender: true,
    onHeld: true,
    act: ({ room, line }) => (location.hash = cardAddress(line.user, room)),
  },
];

/** @type {Additions["auditTones"]} */
export const auditTones = [
  { action: /^ban/, tone: "bad" },
  { action: /^unban/, tone: "good" },
];

function timeoutChoice() {
  const choice = select(
    TIMEOUTS.map((seconds) => [seconds, `Timeout: ${duration(seconds)}`]),
    { class: "small", "aria-label": "Length of a timeout" },
  );
  choice.value = "600";
  return choice;
}
