// Bans and lifts, and says truly what came of it.

import { attempt, badge, confirmed, duration, path, query, quoted, request, senderOf, toast } from "../../shared.js";

/** @import { Additions, Child } from "../../types.js" */
/** @typedef {{user?: string, address?: string, room: string | null, reason: string, message?: string, shadow?: boolean, by_address?: boolean, at: number, until: number | null}} Ban */
/** @typedef {{room?: string | null, seconds?: number | null, shadow?: boolean, purge?: boolean, reason?: string, message?: string}} Terms */
/** @typedef {{user: string, name?: string} | {address: string}} Subject */

/** @param {Subject} subject */
const addressOf = (subject) => ("user" in subject ? path`/v1/bans/${subject.user}` : path`/v1/address-bans/${subject.address}`);
/** @param {Subject} subject */
const named = (subject) => ("user" in subject ? senderOf(subject) : quoted(subject.address, "strong"));
/** @param {Ban} ban @returns {Subject} */
export const subjectOf = ({ user, address = "" }) => (user ? { user } : { address });
/** @param {{until: number | null}} ban */
export const timeLeft = ({ until }) => (until ? `${duration((until - Date.now()) / 1000)} left` : "for good");

/** @param {Ban} ban */
export const lengthBadges = (ban) => [badge(timeLeft(ban), ban.until ? "warn" : "bad"), ban.shadow && [" ", badge("shadow", "info")]];

/** @param {string} room @param {string[]} users @returns {Promise<(Ban & {user: string})[]>} */
const bansIn = async (room, users) => (await request("POST", "/v1/ban-checks", { room, users })).bans;
/** @param {Ban} ban */
const stateOf = ({ shadow, until, by_address }) => `${shadow ? "shadow-banned" : until ? "timed out" : "banned"}${by_address ? " by address" : ""}`;

/** @type {Additions["senderMarks"][0]["find"]} */
export async function banMarks({ room, users }) {
  const bans = await bansIn(room, users);
  return bans.map((ban) => ({ user: ban.user, label: stateOf(ban), tone: ban.shadow ? "info" : ban.until ? "warn" : "bad" }));
}

/** Says whether it was done, since the moderator may be asked first. @param {Subject} subject @param {Terms} terms */
export async function ban(subject, terms) {
  const allowed = { force: false, shorten: false };
  for (;;) {
    try {
      /** @type {Ban} */
      const made = await request("PUT", addressOf(subject), { ...terms, ...allowed });
      const verb = terms.shadow ? "Shadow-banned " : terms.seconds ? "Timed out " : "Banned ";
      const length = terms.seconds ? ` for ${duration(terms.seconds)}.` : ".";
      toast([verb, named(subject), length], { undo: { label: "Lift", act: () => attempt(() => lift(subject, made)) } });
      return true;
    } catch (error) {
      const { code, details } = Object(error);
      if (code === "shared_address" && !allowed.force) allowed.force = await mayBanProxy(subject);
      else if (code === "longer_ban" && !allowed.shorten) allowed.shorten = await mayShorten(subject, details, terms);
      else throw error;
      if (!(code === "longer_ban" ? allowed.shorten : allowed.force)) return false;
    }
  }
}

/** @param {Subject} subject */
function mayBanProxy(subject) {
  const consequence = " is a proxy that is not in server.trusted_proxies, so every viewer behind it would be banned.";
  return confirmed("Ban everyone behind this proxy?", [named(subject), consequence], "Ban them all");
}

/** @param {Subject} subject @param {Ban} longer @param {Terms} terms */
function mayShorten(subject, longer, { seconds }) {
  const now = longer.until ? `${stateOf(longer)}, with ${timeLeft(longer)}` : `${stateOf(longer)} for good`;
  const consequence = [named(subject), ` is already ${now}. This would end it in ${duration(seconds ?? 0)}.`];
  return confirmed("Shorten a longer ban?", consequence, "Shorten it");
}

/** Lifts the ban that is shown, and not one that a colleague has put in its place. @param {Subject} subject @param {Ban} shown */
export async function lift(subject, { room, at }) {
  const { lifted } = await request("DELETE", addressOf(subject) + query({ room, at }));
  /** @type {Child[]} */
  const words = lifted ? ["Lifted the ban of ", named(subject), "."] : ["The ban of ", named(subject), " had already ended."];
  // Only a recent sender's address is known, so nothing here promises that they may chat.
  if (!("user" in subject)) return toast([words, ` Any ban of it in ${room ? "every room" : "a single room"}, or of a user there, stays.`]);
  const inherited = "of their address, or one inherited as a guest, stays.";
  if (!room) return toast([words, ` Any ban in a single room, ${inherited}`]);
  const [still] = await bansIn(room, [subject.user]);
  if (still) toast([words, ` They are still ${stateOf(still)} ${still.room ? "here" : "in every room"}.`], { tone: "warn" });
  else toast([words, ` Any ban ${inherited}`]);
}
