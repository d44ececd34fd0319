// What can go wrong, and which refusals call for what.

/** @import * as Api from "../hubbub.js" */
/** @typedef {Record<string, any>} Frame */

export const TOO_LARGE = { type: "error", error: "too_large", message: "the line is too large" };

export const TRY_LATER = /^(store_unavailable|overloaded|draining|too_many_joins|too_many_connections|internal_error)$/;
export const SESSION_REFUSED = /^(bad_session|session_expired)$/;
export const TOKEN_REFUSED = /^(bad_token|token_expired|token_required)$/;
export const ROOM_REFUSED = /^(forbidden|bad_room|too_many_rooms)$/;
export const SHUT_OUT = /^(forbidden|origin_not_allowed)$/;
const THROWN_OUT = /^(disconnected|token_revoked)$/;

/** @implements {Api.HubbubError} */
export class HubbubError extends Error {
  /** @param {Frame} body */
  constructor({ error, message, room, retry_after }) {
    super(message);
    this.name = "HubbubError";
    this.code = String(error);
    this.room = room;
    this.retryAfter = retry_after;
  }
}

/** A connection that stays open but carries nothing, as behind some proxies. */
export class Silence extends Error {}

/** @type {(error: string, message: string) => HubbubError} */
export const failure = (error, message) => new HubbubError({ error, message });
/** A moderator's decision, which no new session or token may undo. @type {(error: any) => boolean} */
export const isThrownOut = (error) => error instanceof HubbubError && THROWN_OUT.test(error.code);
/** A line's receipt is the page's to act on, but a refused request is made again. @param {HubbubError} error */
export const isForNow = ({ code }) => TRY_LATER.test(code) || code === "rate_limited";

/** Throws a HubbubError only for the node's own refusals, not a proxy's. @type {typeof fetch} */
export async function request(url, init) {
  const response = await fetch(url, { cache: "no-store", ...init });
  if (response.ok) return response;
  const body = await response.json();
  throw /^[a-z_]+$/.test(body.error ?? "") ? new HubbubError(body) : new Error(`HTTP ${response.status}`);
}
