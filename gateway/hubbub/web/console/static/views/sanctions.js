// What a moderator does to a user from one of their lines.

import { path, query, request } from "../api.js";
import { quoted } from "../dom.js";
import { attempt, toast } from "../feedback.js";
import { duration } from "../format.js";

/** @typedef {{user: string, name?: string}} Sender */

/** With the id, since anyone may take another's name. @param {Sender} sender */
const whom = ({ user, name }) =>
  name && name !== user ? [quoted(name, "strong"), " (", quoted(user), ")"] : quoted(user, "strong");

/** For `seconds`, or for good. @param {string} room @param {Sender} sender @param {number} [seconds] */
export const ban = (room, sender, seconds) =>
  attempt(async () => {
    const address = path`/v1/bans/${sender.user}`;
    await request("PUT", address, { room, seconds });
    const lift = async () => {
      await request("DELETE", address + query({ room }));
      toast([whom(sender), " may chat again."]);
    };
    const message = seconds
      ? ["Timed out ", whom(sender), ` for ${duration(seconds)}.`]
      : ["Banned ", whom(sender), "."];
    toast(message, { undo: { label: "Lift", act: () => attempt(lift) } });
  });

/** @param {string} room @param {Sender} sender */
export const purge = (room, sender) =>
  attempt(async () => {
    await request("POST", path`/v1/users/${sender.user}/purge`, { room });
    toast(["Deleted the lines of ", whom(sender), "."]);
  });
