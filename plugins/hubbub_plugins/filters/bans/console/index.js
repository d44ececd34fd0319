// What bans add to the console: their view, and two buttons on a line.

import { attempt, duration, path, query, request, select, senderOf, toast } from "../../shared.js";
import { showBans } from "./page.js";

/** @import { Additions, Line } from "../../types.js" */

const TIMEOUTS = [60, 600, 3600, 86_400];
const NO_ENTRY = "M3 10a7 7 0 1 0 14 0 7 7 0 1 0-14 0M5 5l10 10";
const CLOCK = "M3 10a7 7 0 1 0 14 0 7 7 0 1 0-14 0M10 6v4l2.5 2";

/** @type {Additions["views"]} */
export const views = [{ order: 50, path: "bans", title: "Bans", icon: NO_ENTRY, key: "b", byRoom: true, show: showBans }];

/** @type {Additions["lineActions"]} */
export const lineActions = [
  {
    order: 20,
    label: "Time out",
    key: "t",
    icon: CLOCK,
    onSender: true,
    control: timeoutChoice,
    act: ({ room, line, value }) => ban(room, line, Number(value)),
  },
  {
    order: 30,
    label: "Ban",
    key: "b",
    icon: NO_ENTRY,
    tone: "bad",
    onSender: true,
    onHeld: true,
    act: ({ room, line }) => ban(room, line),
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

/** Bans the line's sender for `seconds`, or for good. @param {string} room @param {Line} line @param {number} [seconds] */
async function ban(room, line, seconds) {
  const address = path`/v1/bans/${line.user}`;
  await request("PUT", address, { room, seconds });
  const lift = async () => {
    await request("DELETE", address + query({ room }));
    toast([senderOf(line), " may chat again."]);
  };
  const message = seconds
    ? ["Timed out ", senderOf(line), ` for ${duration(seconds)}.`]
    : ["Banned ", senderOf(line), "."];
  toast(message, { undo: { label: "Lift", act: () => attempt(lift) } });
}
