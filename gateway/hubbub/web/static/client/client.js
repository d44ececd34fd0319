// One viewer's connection: it picks a transport, resumes its rooms and renews its token.

import { takeBatch } from "./batches.js";
import { HubbubError, Silence, failure, isForNow, isThrownOut, request } from "./errors.js";
import { ROOM_REFUSED, SESSION_REFUSED, SHUT_OUT, TOKEN_REFUSED } from "./errors.js";
import { keep, recall } from "./kept.js";
import { Link, race } from "./link.js";
import { SendQueue } from "./send-queue.js";
import { Slot } from "./slot.js";
import { ANSWER_TIMEOUT, REQUEST_TIMEOUT, backoff, randomId, retryDelay, sleep } from "./timing.js";
import { fetchToken } from "./tokens.js";

/** @import * as Api from "../hubbub.js" */
/** @import { Frame } from "./errors.js" */
/** @import { Room } from "./batches.js" */

/** @type {Api.Transport[]} */
const BEST_FIRST = ["websocket", "stream", "poll"];

// Milliseconds.
const STABLE_AFTER = 10_000;
const REFRESH_MARGIN = 120_000; // a hidden tab's timers may be a minute late

const REACTION_REF = "reaction"; // which tells a reaction's refusal from a line's
const OWN_FRAMES = /^(hello|batch|receipt|presence|error|ping)$/;

/** @implements {Api.Client} */
export class Client {
  /** @type {Api.State} */ state = "connecting";
  /** @type {Api.Transport | null} */ transport = null;
  /** @type {Api.Client["user"]} */ user = null;
  /** @type {Map<string, Room>} */ #rooms = new Map();
  /** @type {Link | null} */ #link = null;
  /** @type {AbortController | null} */ #attempt = null;
  /** @type {string | null | undefined} */ #token;
  #allowed = BEST_FIRST;
  #listeners = new EventTarget();
  #lifetime = new AbortController();
  #timers = { reconnect: 0, climb: 0, refresh: 0 };
  #session = { id: "", heartbeat: 20, clockOffset: 0, expiresAt: 0, refreshAt: Infinity };
  #failures = 0;
  #climbs = 0;
  #unsent = new SendQueue({
    link: () => this.#link,
    send: (link, body) => this.#command(link, "send", body),
    signInAgain: (refusal) => this.#recover(refusal, this.#allowed),
    giveUp: (refusal) => this.#giveUp(refusal),
  });
  #base;
  #getToken;
  #onlooker;
  #slot;

  /** @param {Api.Options} options */
  constructor({ url, rooms = [], token, getToken, transport = "auto", onlooker = false }) {
    this.#base = new URL(String(url).replace(/\/?$/, "/"), globalThis.location?.href);
    if (!/^https?:$/.test(this.#base.protocol)) throw new TypeError("`url` must be the node's http or https address");
    this.#token = token?.trim();
    this.#onlooker = onlooker;
    this.#getToken = getToken;
    this.#slot = new Slot(this.#base.origin);
    for (const room of rooms) this.join(room);
    this.useTransport(transport);
    const { signal } = this.#lifetime;
    globalThis.addEventListener?.("pagehide", () => this.#slot.release(), { signal });
    globalThis.addEventListener?.("storage", () => this.#slot.yieldIfOutranked() && this.#reopen(), { signal });
  }

  get url() {
    return this.#base.href;
  }

  now() {
    return Date.now() + this.#session.clockOffset;
  }

  /** @type {Api.Client["on"]} */
  on(type, listener) {
    const unwrap = (/** @type {any} */ event) => listener(event.detail);
    this.#listeners.addEventListener(type, unwrap);
    return () => this.#listeners.removeEventListener(type, unwrap);
  }

  /** @type {Api.Client["join"]} */
  join(room, cursor) {
    this.#enter(room, cursor).sharers.add(this);
  }

  /** @type {Api.Client["share"]} */
  share(name) {
    const room = this.#enter(name);
    const release = () => {
      room.sharers.delete(release);
      if (!room.sharers.size && this.#rooms.get(name) === room) this.leave(name);
    };
    room.sharers.add(release);
    return { ...room.known, release };
  }

  /** @param {string} name @param {string} [cursor] */
  #enter(name, cursor) {
    // The node judges names, but these it could not quote back in its refusal.
    if (typeof name !== "string" || !/^\P{Cs}{1,129}$/u.test(name)) throw new TypeError("not a room name");
    const room = this.#rooms.get(name) ?? { cursor, sharers: new Set(), known: {} };
    this.#rooms.set(name, room);
    queueMicrotask(() => this.#syncRooms());
    return room;
  }

  /** @type {Api.Client["leave"]} */
  leave(room) {
    this.#rooms.delete(room);
    queueMicrotask(() => this.#syncRooms());
  }

  /** @type {Api.Client["send"]} */
  send(room, text, data, replyTo, ref) {
    return this.#submit({ op: "send", room, text, data, reply_to: replyTo }, ref);
  }

  /** @type {Api.Client["vote"]} */
  vote(room, poll, option) {
    return this.command("vote", room, { poll, option });
  }

  /** @type {Api.Client["command"]} */
  command(op, room, fields) {
    return this.#submit({ ...fields, op, room });
  }

  /** @type {Api.Client["react"]} */
  react(room, name = "heart", count = 1) {
    const body = JSON.stringify({ op: "react", room, ref: REACTION_REF, name, count });
    const link = this.#link;
    if (link?.socket) link.socket.send(body);
    else if (link) this.#command(link, "react", body).then(this.#refusedReaction, () => {});
  }

  /** @param {Frame} answer */
  #refusedReaction = ({ error, reason = error, message, retry_after }) => {
    if (reason) this.#emit("error", new HubbubError({ error: reason, message, retry_after }));
  };

  /** @type {Api.Client["report"]} */
  report(room, target, reason) {
    return this.command("report", room, { target, reason });
  }

  /** @type {Api.Client["call"]} */
  async call(method, path, body) {
    if (!this.#token) throw failure("token_required", "this needs a token");
    const headers = { Authorization: `Bearer ${this.#token}`, "Content-Type": "application/json" };
    const init = { method, headers, body: JSON.stringify(body), signal: AbortSignal.timeout(REQUEST_TIMEOUT) };
    return JSON.parse((await (await request(new URL(`v1/${path}`, this.#base), init)).text()) || "null");
  }

  /** @type {Api.Client["earlier"]} */
  async earlier(room, before = "", limit = 50) {
    const url = this.#url(`rooms/${encodeURIComponent(room)}/earlier`, { before, limit });
    return (await request(url, { signal: AbortSignal.timeout(REQUEST_TIMEOUT) })).json();
  }

  /** @param {Frame} command @returns {Promise<Api.Receipt>} */
  async #submit(command, ref = randomId()) {
    const body = JSON.stringify({ ...command, ref });
    if (this.state === "closed") throw failure("closed", "the client is closed");
    return this.#unsent.add(body, !this.#link && this.#failures > 0);
  }

  /** @type {Api.Client["useTransport"]} */
  useTransport(transport) {
    const allowed = BEST_FIRST.filter((name) => transport === "auto" || transport === name);
    if (!allowed.length) throw new TypeError(`unknown transport: ${transport}`);
    [this.#allowed, this.#climbs] = [allowed, 0];
    this.#disconnect();
    this.#connect(allowed);
    if (this.state === "open") this.#setStatus("reconnecting");
  }

  close() {
    this.#disconnect();
    this.#lifetime.abort();
    this.#slot.release();
    Object.values(this.#timers).forEach((timer) => clearTimeout(timer));
    this.#unsent.failAll(failure("closed", "the client is closed"));
    this.#setStatus("closed");
  }

  /** With a link already open, this tries better transports beside it. @param {Api.Transport[]} transports */
  async #connect(transports) {
    if (this.state === "closed") return;
    const { signal } = (this.#attempt = new AbortController());
    try {
      const token = await (this.#token || this.#session.id ? this.#token : fetchToken(this.#getToken));
      signal.throwIfAborted();
      this.#token = token;
      if (!token) this.#session.id ||= recall(`guest ${this.#base}`) ?? "";
      const [link, frames] = await race(transports, (transport) => this.#open(transport), signal);
      if (signal.aborted) return link.close();
      this.#disconnect();
      this.#follow(link, frames);
    } catch (error) {
      const hidden = !signal.aborted && !this.#link && transports.at(-1) === "websocket";
      const cause = hidden && !(error instanceof HubbubError) ? await this.#whyRefused() : error;
      if (signal.aborted) return;
      this.#attempt = null;
      if (isThrownOut(cause)) this.#giveUp(cause);
      else if (this.#link) this.#planClimb();
      else this.#recover(cause, this.#allowed);
    }
  }

  /** A browser hides why a WebSocket handshake failed, so ask the same over HTTP. */
  #whyRefused() {
    return request(this.#url("poll", { wait: 0 }), { signal: AbortSignal.timeout(ANSWER_TIMEOUT) }).catch((e) => e);
  }

  /** @param {Api.Transport} transport */
  #open(transport) {
    // A trial takes no rooms until it has won, so two links never carry the same events. A socket
    // always joins by command, which shows that it works in both directions.
    const rooms = new Map(this.#link || transport === "websocket" ? [] : this.#rooms);
    return new Link(transport, rooms, {
      url: (path, extra) => this.#url(path, this.#onlooker ? { ...extra, onlooker: 1 } : extra, path === "ws" ? undefined : rooms),
      heartbeat: () => this.#session.heartbeat,
      mayHold: () => this.#slot.claim() || this.#allowed.at(-1) === "stream",
    });
  }

  /** @type {(path: string, extra?: Frame, rooms?: Map<string, Room>) => string} */
  #url(path, extra = {}, rooms = new Map()) {
    const query = new URLSearchParams(extra);
    if (this.#session.id) query.set("session", this.#session.id);
    else if (this.#token) query.set("token", this.#token);
    for (const [name, { cursor }] of rooms) {
      query.append("room", name);
      if (cursor) query.append("cursor", cursor);
    }
    return new URL(`v1/${path}?${query}`, this.#base).href;
  }

  /** @param {Link} link @param {Frame[]} opening */
  async #follow(link, opening) {
    this.#link = link;
    if (link.socket) this.#slot.release();
    try {
      for (const frame of opening) if (frame.type === "hello") this.#greet(frame);
      // A node that greets the client repeats what still holds, and says nothing of what has ended meanwhile.
      for (const [name, room] of this.#rooms) if (room.known.standing) this.#setStanding(name, room, null, []);
      this.#planClimb();
      this.#setStatus("open", link.transport);
      this.#syncRooms();
      this.#unsent.flush();
      for (let frames = opening; this.#link === link; frames = (await link.frames.next()).value) {
        for (const frame of frames) if (this.#link === link) this.#receive(link, frame);
        this.#refreshIfDue(); // Heartbeats come on time even when timers do not.
      }
    } catch (error) {
      if (this.#link !== link) return;
      const stable = Date.now() - link.startedAt > STABLE_AFTER;
      if (stable) this.#failures = 0;
      if (stable && link.socket) this.#climbs = 0;
      const broken = error instanceof Silence || (!stable && !(error instanceof HubbubError));
      const worse = this.#allowed.slice(this.#allowed.indexOf(link.transport) + 1);
      this.#recover(error, broken && worse.length ? worse : this.#allowed);
    } finally {
      link.close();
    }
  }

  /** @param {Link} link @param {Frame} frame */
  #receive(link, frame) {
    const { type, op, room: name } = frame;
    if (type === "bye") {
      if (!frame.reconnect) return this.#giveUp(failure(frame.reason, "the node ended the session"));
      throw new HubbubError({ ...frame, error: frame.reason, message: "the node ended the connection" });
    }
    if (frame.ref === REACTION_REF) return this.#refusedReaction(frame);
    const joining = link.awaited.get(`join ${name}`);
    if (type === "batch") joining?.(frame);
    // A refresh can also take away a room that was joined long ago.
    else if (type === "error" && op === "join") joining ? joining(frame) : this.#mendRooms(new HubbubError(frame));
    // A poll brings a session that is signed afresh while the nodes' secret is being replaced.
    else if (type === "hello" && link.transport === "poll") this.#greet(frame);
    else if (type === "hello" || (type === "error" && op === "refresh")) link.awaited.get("refresh")?.(frame);
    else if (type === "receipt" || type === "error") link.awaited.get("send")?.(frame);

    const room = this.#rooms.get(name);
    const joined = room && link.rooms.get(name) === room;
    if (!OWN_FRAMES.test(type) && (joined || name === undefined)) {
      if (type === "reactions" && room) room.known.reactions = frame.totals;
      if (type === "reactions") return this.#emit("reactions", { room: name, totals: frame.totals });
      if (type === "standing" && room) return this.#setStanding(name, room, frame.banned, frame.held);
      return this.#emit("frame", { ...frame, type });
    }
    if (!joined) return;
    if (typeof frame.viewers === "number") this.#emit("presence", { room: name, viewers: (room.known.viewers = frame.viewers) });
    if (type !== "batch") return;
    this.#emit("batch", takeBatch(room, frame));
  }

  /** @type {(name: string, room: Room, banned: Api.Standing["banned"], held: Api.Standing["held"]) => void} */
  #setStanding(name, room, banned, held) {
    room.known.standing = banned || held.length ? { room: name, banned, held } : undefined;
    this.#emit("standing", { room: name, banned, held });
  }

  /** @param {unknown} error @param {Api.Transport[]} transports */
  #recover(error, transports) {
    this.#disconnect();
    const refusal = error instanceof HubbubError ? error : null;
    const code = refusal?.code ?? "";
    if (refusal && isThrownOut(refusal)) return this.#giveUp(refusal);
    this.#unsent.noteOutage();
    if (refusal && this.#mendRooms(refusal)) return void (this.#attempt || this.#connect(transports));
    if (SESSION_REFUSED.test(code) || TOKEN_REFUSED.test(code)) {
      this.#session.id = "";
      keep(`guest ${this.#base}`);
      if (this.#getToken) this.#token = null;
    }
    const needsToken = code === "token_required" || (TOKEN_REFUSED.test(code) && this.#token);
    if (refusal && (SHUT_OUT.test(code) || (needsToken && !this.#getToken))) return this.#giveUp(refusal);
    const movingOn = error instanceof Silence && transports !== this.#allowed;
    const delay = movingOn ? 0 : retryDelay(this.#failures++, refusal?.retryAfter);
    this.#timers.reconnect = setTimeout(() => this.#connect(transports), delay);
    if (this.state === "open") this.#setStatus("reconnecting");
    if (refusal) this.#emit("error", refusal);
  }

  /** Drops the cursor or the room that was refused, and says whether there was one. @param {HubbubError} refusal */
  #mendRooms({ code, message, room: named }) {
    if (code === "bad_cursor") {
      const suspects = [...this.#rooms].filter(([name, room]) => room.cursor && name === (named ?? name));
      // Over HTTP the node cannot say whose cursor is damaged. One that the page supplied is likeliest.
      const supplied = suspects.filter(([, room]) => !room.fromNode);
      for (const [, room] of supplied.length ? supplied : suspects) [room.cursor, room.gap] = [undefined, true];
      return suspects.length > 0;
    }
    const room = named ?? (code === "too_many_rooms" ? [...this.#rooms.keys()].at(-1) : undefined);
    if (!ROOM_REFUSED.test(code) || room === undefined) return false;
    // A guest's session names the rooms that were open when it began, so a reload should get a new one.
    if (code === "forbidden") keep(`guest ${this.#base}`);
    if (this.#rooms.delete(room)) this.#emit("error", new HubbubError({ error: code, message, room }));
    return true;
  }

  #syncRooms() {
    const link = this.#link;
    if (!link) return;
    const left = [...link.rooms].filter(([name, room]) => room && !this.#rooms.has(name));
    const joined = [...this.#rooms].filter(([name, room]) => link.rooms.get(name) !== room);
    // On a socket that was in the room before, batches still on their way would look like new ones.
    if (link.socket ? joined.some(([name]) => link.rooms.has(name)) : left.length || joined.length) {
      return this.#reopen();
    }
    for (const [name] of left) {
      link.rooms.set(name, null);
      link.socket?.send(JSON.stringify({ op: "leave", room: name }));
    }
    for (const [name, room] of joined) {
      link.rooms.set(name, room);
      const command = JSON.stringify({ op: "join", room: name, cursor: room.cursor });
      link.ask(`join ${name}`, command).catch(async (error) => {
        if (this.#link !== link || !(error instanceof HubbubError)) return;
        if (isForNow(error)) await sleep(retryDelay(1, error.retryAfter));
        else if (!this.#mendRooms(error)) return link.close(error);
        link.rooms.delete(name);
        this.#syncRooms();
      });
    }
  }

  /** @type {(link: Link, op: string, body: string) => Promise<Frame>} */
  async #command(link, op, body) {
    if (link.socket) return link.ask(op, body);
    // A string body goes as text/plain, which needs no CORS preflight.
    const init = { method: "POST", body, signal: AbortSignal.timeout(REQUEST_TIMEOUT) };
    // It keeps a line in its sender's bucket if the store has lost the seat.
    const cursor = op === "send" && this.#rooms.get(JSON.parse(body).room)?.cursor;
    return (await request(this.#url("send", cursor ? { cursor } : {}), init)).json();
  }

  /** @param {Frame} hello */
  #greet({ session: id, user, name, now, expires_in, heartbeat }) {
    this.user = { id: user, name };
    if (!this.#token) keep(`guest ${this.#base}`, id);
    const expiresAt = Date.now() + expires_in * 1000;
    this.#session = { id, heartbeat, clockOffset: now - Date.now(), expiresAt, refreshAt: Infinity };
    this.#planRefresh();
  }

  #planRefresh() {
    clearTimeout(this.#timers.refresh);
    if (!this.#getToken || !this.#token || this.state === "closed") return;
    const remaining = this.#session.expiresAt - Date.now();
    const delay = Math.min(Math.max(remaining - REFRESH_MARGIN, remaining / 2, 1000), 2 ** 31 - 1);
    this.#session.refreshAt = Date.now() + delay;
    this.#timers.refresh = setTimeout(() => this.#refreshIfDue(Infinity), delay);
  }

  async #refreshIfDue(now = Date.now()) {
    if (!this.#link || now < this.#session.refreshAt) return;
    clearTimeout(this.#timers.refresh);
    this.#session.refreshAt = Infinity;
    try {
      const token = await fetchToken(this.#getToken);
      const link = this.#link;
      if (!token || !link) return this.#planRefresh();
      const hello = await this.#command(link, "refresh", JSON.stringify({ op: "refresh", token }));
      this.#token = token;
      this.#greet(hello);
      if (!link.socket) this.#reopen();
    } catch (error) {
      if (isThrownOut(error)) return this.#giveUp(/** @type {HubbubError} */ (error));
      this.#planRefresh();
      if (error instanceof HubbubError) this.#emit("error", error);
    }
  }

  #planClimb() {
    const better = () => (this.#link ? this.#allowed.slice(0, this.#allowed.indexOf(this.#link.transport)) : []);
    if (this.#timers.climb || !better().length) return;
    const climb = () => {
      this.#timers.climb = 0;
      if (better().length && !this.#attempt) this.#connect(better());
    };
    this.#timers.climb = setTimeout(climb, backoff(this.#climbs++, 8000, 300_000));
  }

  /** Starts again from the cursors, which is how HTTP changes rooms or sessions. */
  #reopen() {
    if (!this.#link) return;
    const sameOrWorse = this.#allowed.slice(this.#allowed.indexOf(this.#link.transport));
    this.#disconnect();
    this.#connect(sameOrWorse);
  }

  #disconnect() {
    clearTimeout(this.#timers.reconnect);
    this.#attempt?.abort();
    this.#link?.close();
    this.#attempt = this.#link = null;
  }

  /** @param {HubbubError} error */
  #giveUp(error) {
    if (this.state === "closed") return;
    keep(`guest ${this.#base}`);
    this.close();
    this.#emit("error", error);
  }

  /** @param {Api.State} state @param {Api.Transport | null} transport */
  #setStatus(state, transport = null) {
    if (state === this.state && transport === this.transport) return;
    [this.state, this.transport] = [state, transport];
    this.#emit("status", { state, transport });
  }

  /** @type {<Type extends keyof Api.Events>(type: Type, detail: Api.Events[Type]) => void} */
  #emit(type, detail) {
    this.#listeners.dispatchEvent(new CustomEvent(type, { detail }));
  }
}
