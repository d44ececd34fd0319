// What a pane shows of one room: its lines, its state and the viewer's standing. It touches no page.

import { changeState } from "./batches.js";
import { HubbubError } from "./errors.js";
import { linesSince, stillStanding } from "./hindsight.js";
import { keep, recall } from "./kept.js";
import { Lines, MAYBE_SENT, isPublished } from "./lines.js";
import { REF_MEMORY, SEND_TIMEOUT, randomId } from "./timing.js";

/** @import * as Api from "../hubbub.js" */
/**
 * @typedef {{id: string, at: number, fate?: "deleted" | "refused", claimed?: boolean}} OwnLine
 * It has no text, which a deletion could not reach. It is `claimed` once it is known which line sent from here it is.
 */
/** @typedef {Pick<Api.RoomView, "slowUntil" | "voted" | "muted"> & {own: OwnLine[]}} Memory */

const MAX_DELETIONS = 2000;
const MAX_OWN_LINES = 50;
const MAX_MUTED = 500;
const PAGE = 50;
// Milliseconds.
const CLOCK_MARGIN = 5000;
const CHECK_SPREAD = { least: 3000, perViewer: 10, most: 30_000 };
const EXEMPT_FROM_SLOW_MODE = ["host", "moderator", "vip"];

/** @implements {Api.RoomStore} */
export class RoomStore {
  /** @type {Set<(view: Api.RoomView) => void>} */ #listeners = new Set();
  /** @type {Api.RoomView | null} */ #view = null;
  /** @type {Pick<Api.RoomView, "state" | "reactions" | "viewers" | "banned" | "error">} */
  #facts = { state: {}, reactions: {}, viewers: null, banned: null, error: null };
  /** What outlasts a reload. @type {Memory} */
  #memory = { own: [], slowUntil: 0, voted: null, muted: [] };
  #memoryName = "";
  #saved = "";
  /** Deleted ids, since a receipt or a page of scroll-back can come after its deletion. @type {Set<string>} */
  #deleted = new Set();
  /** Counts that tell whether a purge came while an answer was on its way. */
  #purges = { any: 0, own: 0 };
  #loading = false;
  #banTimer = 0;
  /** @type {Set<number>} */ #checkTimers = new Set();
  #client;
  #room;
  #lines;
  #stops;

  /** @param {Api.Client} client @param {string} room */
  constructor(client, room, { limit = 200 } = {}) {
    const { release, state, viewers = null, reactions = {}, standing } = client.share(room);
    this.#client = client;
    this.#room = room;
    this.#lines = new Lines(limit);
    /** @type {<Type extends keyof Api.Events>(type: Type, take: (value: Api.Events[Type]) => void) => () => void} */
    const on = (type, take) =>
      client.on(type, (value) => {
        if (("room" in value ? (value.room ?? room) : room) !== room) return;
        this.#recall();
        take(value);
        this.#changed();
      });
    this.#stops = [
      release,
      on("batch", (batch) => this.#takeBatch(batch)),
      on("standing", (standing) => this.#takeStanding(standing)),
      on("presence", ({ viewers }) => (this.#facts.viewers = viewers)),
      on("reactions", ({ totals }) => (this.#facts.reactions = totals)),
      on("status", () => {}),
      on("error", (error) => {
        if (error.room || client.state === "closed") this.#facts.error ??= error;
      }),
    ];
    this.#recall();
    if (!state) return;
    // The client was in the room already, so no history will come.
    Object.assign(this.#facts, { state, viewers, reactions });
    if (standing) this.#takeStanding(standing);
    this.#prependPage().then(() => this.#changed(), () => (this.#lines.more = true));
  }

  /** @type {Api.RoomStore["subscribe"]} */
  subscribe = (listener) => {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  };

  /** @type {Api.RoomStore["getSnapshot"]} */
  getSnapshot = () => {
    if (this.#view) return this.#view;
    const { slowUntil, voted, muted } = this.#memory;
    const { shown, waiting, paused, more, limit } = this.#lines;
    const heard = (/** @type {Api.Line} */ line) => line.kind !== "chat" || !muted.includes(line.user ?? "");
    return (this.#view = {
      ...this.#facts,
      lines: shown.filter(heard),
      slowUntil: this.#facts.state.modes?.slow ? slowUntil : 0,
      voted: voted?.poll === this.#facts.state.poll?.id ? voted : null,
      muted,
      connection: this.#client.state,
      user: this.#client.user,
      paused,
      unread: waiting.filter(heard).length,
      more: more && shown.length < 3 * limit,
    });
  };

  /** @type {Api.RoomStore["send"]} */
  send(text, { data, replyTo } = {}) {
    return this.#send(randomId(), { text, data, reply_to: replyTo });
  }

  /** @param {string} ref It is the line's key too, until the line has an id. @param {Partial<Api.Line>} content */
  async #send(ref, { text = "", data, reply_to, unsureSince }) {
    const line = this.#ownLine(ref, { id: undefined, text, data, reply_to, unsureSince, status: "sending" });
    const [purges, began] = [this.#purges.own, Date.now()];
    this.#lines.append(line);
    this.pause(false);
    try {
      const receipt = await this.#client.send(this.#room, text, data, reply_to, ref);
      if (receipt.status === "rejected") {
        const { reason, message, retry_after: retryAfter } = receipt;
        if (reason === "slow_mode") this.#memory.slowUntil = this.#client.now() + (retryAfter ?? 0) * 1000;
        this.#lines.append({ ...line, status: "rejected", reason, message, retryAfter });
      } else this.#settle(line, receipt, purges !== this.#purges.own);
    } catch (error) {
      const { code: reason, message } = /** @type {HubbubError} */ (error);
      // If it is gone, the room has confirmed it.
      if (this.#lines.find(({ key }) => key === ref)) {
        this.#lines.append({ ...line, status: "failed", reason, message, unsureSince: unsureSince ?? began });
      }
    }
    this.#changed();
  }

  /** @type {Api.RoomStore["retry"]} */
  async retry(key) {
    const line = this.#lines.find((each) => each.key === key && (each.status === "rejected" || each.status === "failed"));
    if (!line || line.reason === MAYBE_SENT) return;
    if (line.unsureSince === undefined) {
      this.dismiss(key);
      return this.#send(randomId(), line);
    }
    if (this.#client.state !== "open") return;
    // The ref must outlast this attempt too, which may be repeated until it times out.
    const age = Date.now() - line.unsureSince;
    return age < REF_MEMORY - SEND_TIMEOUT - CLOCK_MARGIN ? this.#send(key, line) : this.#sendIfAbsent(line, age);
  }

  /** The node no longer knows the ref, so only history can show that a line never arrived. @param {Api.Line} line @param {number} age */
  async #sendIfAbsent(line, age) {
    const [lines, since] = [this.#lines, this.#client.now() - age - CLOCK_MARGIN];
    const checking = { ...line, status: /** @type {const} */ ("sending") };
    lines.map((each) => (each === line ? checking : each));
    this.#changed();
    const past = await linesSince(this.#readPage, this.#client.user?.id, since).catch(() => null);
    if (!lines.find((each) => each === checking)) return;
    /** @param {{id?: string}} other It is the viewer's, but no line sent from here accounts for it. */
    const isStray = ({ id }) => !this.#memory.own.some((own) => own.id === id && own.claimed);
    const arrived = past?.found.find((event) => event.kind === "chat" && event.text === line.text && isStray(event));
    // A filter may have changed the text, so any stray line could be this one.
    const strays = [...(past?.found ?? []), ...this.#memory.own.filter(({ at }) => at >= since)].some(isStray);
    const held = lines.find((each) => each.status === "held" && isStray(each));
    if (past?.complete && !strays && !held) return this.#send(line.key, line);
    if (arrived) {
      this.#remember(arrived.id, arrived.at).claimed = true;
      const shown = this.#deleted.has(arrived.id) || lines.find(({ key }) => key === arrived.id);
      if (shown) lines.remove((each) => each === checking);
      else lines.map((each) => (each === checking ? this.#lineOf(arrived) : each));
    } else {
      /** @type {Api.Line} */
      const unknown = { ...line, status: "failed", reason: MAYBE_SENT, message: "it may have been sent", retryAfter: undefined };
      lines.map((each) => (each !== checking ? each : past ? unknown : line));
    }
    this.#changed();
  }

  /** @type {import("./hindsight.js").ReadPage} */
  #readPage = (before, limit) => this.#client.earlier(this.#room, before, limit);

  /** @type {Api.RoomStore["dismiss"]} */
  dismiss(key) {
    this.#lines.remove((line) => line.key === key);
    this.#memory.own = this.#memory.own.filter(({ id }) => id !== key);
    this.#changed();
  }

  /** @type {Api.RoomStore["vote"]} */
  async vote(option) {
    const poll = this.#facts.state.poll?.id ?? "";
    const verdict = await this.#client.vote(this.#room, poll, option);
    if (verdict.status === "accepted") this.#memory.voted = { poll, option };
    else if (verdict.reason === "already_voted" && this.#memory.voted?.poll !== poll) this.#memory.voted = { poll, option: null };
    this.#changed();
    return verdict;
  }

  /** @type {Api.RoomStore["mute"]} */
  mute(user) {
    this.#memory.muted = [...new Set([...this.#memory.muted, user])].slice(-MAX_MUTED);
    this.#changed();
  }

  unmuteAll() {
    this.#memory.muted = [];
    this.#changed();
  }

  /** @type {Api.RoomStore["pause"]} */
  pause(paused) {
    this.#lines.paused = paused;
    this.#changed();
  }

  async loadEarlier() {
    if (this.#loading || !this.getSnapshot().more) return;
    this.#loading = true;
    const { paused, shown: [top] } = this.#lines;
    this.pause(true);
    try {
      // The node may no longer have the first line, and then knows one of the next.
      const firsts = this.#lines.shown.filter(({ id, status }) => id && !status).slice(0, 3);
      for (const first of firsts.length ? firsts : [undefined]) if (await this.#prependPage(first)) return;
      this.#lines.more = false;
    } finally {
      this.#loading = false;
      this.pause(this.#lines.paused && (paused || this.#lines.shown[0] !== top));
    }
  }

  /** Says whether the node knew that line. @param {Api.Line} [first] Without it, the page is the newest. */
  async #prependPage(first) {
    const [lines, purges] = [this.#lines, this.#purges.any];
    const page = await this.#client.earlier(this.#room, first?.id, PAGE).catch((error) => {
      if (!(error instanceof HubbubError && /^(not_found|unknown_)/.test(error.code))) throw error;
    });
    if (!page) return false;
    const outdated = purges !== this.#purges.any || (first && !lines.shown.includes(first));
    const news = page.events.filter(({ id }) => !this.#deleted.has(id) && !lines.find(({ key }) => key === id));
    if (!outdated) lines.shown.unshift(...news.map((event) => this.#lineOf(event)));
    lines.more = outdated || page.more;
    return true;
  }

  close() {
    for (const stop of this.#stops) stop();
    for (const timer of [this.#banTimer, ...this.#checkTimers]) clearTimeout(timer);
    this.#listeners.clear();
  }

  /** @param {Api.Batch} batch */
  #takeBatch({ events, history, gap, skipped, state }) {
    const [lines, at] = [this.#lines, events[0]?.at ?? this.#client.now()];
    if (state) this.#facts.state = state;
    if (history && !gap) lines.more = events.length > 0;
    if (gap) this.#takeGap(at, events);
    for (const event of events) this.#takeEvent(event, history);
    // One running count, since a busy room skips lines in every batch.
    const count = skipped && skipped + (lines.find(({ kind }) => kind === "skipped")?.count ?? 0);
    if (count) lines.append({ key: "skipped", kind: "skipped", at, count });
    if (!history || gap) return;
    for (const { id, at, fate } of this.#memory.own) {
      if (fate && !lines.find(({ key }) => key === id)) lines.insertByTime(this.#ownLine(id, { at, status: fate }));
    }
  }

  /**
   * Any published line may have been deleted within the gap, so each stays only until history has been asked.
   * @param {number} at @param {Api.RoomEvent[]} events Those that came with the gap.
   */
  #takeGap(at, events) {
    const lines = this.#lines;
    this.#purges.any++;
    this.#purges.own++;
    lines.remove(({ status }) => status === "held"); // its decision may be lost too
    lines.append({ key: randomId(), kind: "gap", at });
    lines.mergeGaps();
    const doubted = new Set(lines.all.filter(isPublished).map(({ id }) => id));
    for (const { id } of events) doubted.delete(id);
    if (!doubted.size) return;
    const isDoubted = (/** @type {Api.Line} */ line) => isPublished(line) && doubted.has(line.id);
    const check = async () => {
      this.#checkTimers.delete(timer);
      for (const id of await stillStanding(this.#readPage, lines.all.filter(isDoubted))) doubted.delete(id);
      if (!lines.find(isDoubted)) return;
      lines.remove(isDoubted);
      lines.mergeGaps();
      lines.more = true;
      this.#changed();
    };
    // A failover gives every viewer a gap at once. In a busy room the lines scroll away first, and nothing is asked.
    const { least, perViewer, most } = CHECK_SPREAD;
    const timer = setTimeout(check, Math.random() * Math.min(least + perViewer * (this.#facts.viewers ?? 0), most));
    this.#checkTimers.add(timer);
  }

  /** @param {Api.RoomEvent} event @param {boolean} history */
  #takeEvent(event, history) {
    const lines = this.#lines;
    if (event.kind === "chat" || event.kind === "notice" || event.kind === "custom") {
      if (this.#deleted.has(event.id)) return;
      const line = this.#lineOf(event);
      if (line.mine) this.#takeOwn(line, history);
      lines.append(line);
    } else if (event.kind === "state") {
      this.#facts.state = changeState(this.#facts.state, event);
    } else if (event.kind === "decision") {
      const { target } = event;
      if (event.status === "accepted") {
        lines.map((line) => (line.key === target && line.status !== "deleted" ? { ...line, status: "approved" } : line));
      } else if (this.#remember(target, event.at).fate !== "refused") {
        this.#remember(target, event.at).fate = "refused";
        // It moves to the end, where it is seen however long it has waited.
        lines.append({ ...(lines.find(({ key }) => key === target) ?? this.#ownLine(target, {})), status: "refused" });
      }
    } else if (event.kind === "delete") this.#delete(event);
    else if (event.kind === "clear") {
      this.#purges.any++;
      this.#purges.own++;
      this.#memory.own = this.#memory.own.filter(({ at }) => at > event.at);
      lines.remove(({ kind, id, status }) => kind === "clear" || (kind === "chat" && id && status !== "held"));
      lines.append({ key: event.id, kind: "clear", at: event.at });
    }
  }

  /** @param {Api.Line} line The viewer's own, as the room has it. @param {boolean} history */
  #takeOwn(line, history) {
    const { key, at, text, roles = [] } = line;
    const before = this.#lines.find((each) => each.key === key);
    if (before?.status === "held" || before?.status === "approved") line.status = "approved";
    const own = this.#remember(key, at);
    if (!before && this.#confirm(text, history ? at : Infinity)) own.claimed = true;
    const slow = Number(this.#facts.state.modes?.slow ?? 0);
    if (slow && !history && !line.status && !roles.some((role) => EXEMPT_FROM_SLOW_MODE.includes(role))) {
      this.#memory.slowUntil = at + slow * 1000;
    }
  }

  /** A line can overtake its receipt, or lose it, and then takes the place of its draft. @param {string | undefined} text */
  #confirm(text, sentBy = Infinity) {
    const draft = (/** @type {Api.Line["status"]} */ status) =>
      this.#lines.find((line) => line.status === status && line.text === text && line.at <= sentBy);
    const confirmed = draft("sending") ?? draft("failed");
    this.#lines.remove((line) => line === confirmed);
    return Boolean(confirmed);
  }

  /** @param {{target?: string, user?: string, at: number}} deletion */
  #delete({ target, user, at }) {
    const ownPurge = !target && user === this.#client.user?.id;
    if (target) this.#deleted.add(target);
    else this.#purges.any++;
    if (ownPurge) this.#purges.own++;
    if (this.#deleted.size > MAX_DELETIONS) this.#deleted.delete(this.#deleted.values().next().value ?? "");
    for (const own of this.#memory.own) if (own.id === target || (ownPurge && own.at <= at)) own.fate ??= "deleted";
    /** @param {Api.Line} line */
    const isHit = (line) => (target ? line.id === target : line.id && line.kind === "chat" && line.user === user);
    this.#lines.remove((line) => isHit(line) && !line.mine);
    this.#lines.map((line) => (isHit(line) ? this.#ownLine(line.key, { at: line.at, status: "deleted" }) : line));
  }

  /**
   * Turns a line that was being sent into what its receipt says, unless the room has said more since.
   * @param {Api.Line} line @param {Api.Receipt & {id: string, text?: string}} receipt
   * @param {boolean} inDoubt A purge or a gap has come since, so only the line's own event can show that it stands.
   */
  #settle(line, { id, status, text = line.text }, inDoubt) {
    const lines = this.#lines;
    const known = lines.find(({ key }) => key === id);
    const own = this.#remember(id, this.#client.now());
    own.claimed = true;
    if (this.#deleted.has(id)) own.fate = "deleted";
    /** @type {Api.Line} */
    let settled = { ...line, key: id, id, text, status: status === "held" ? "held" : undefined };
    if (own.fate === "deleted") settled = this.#ownLine(id, { status: "deleted" });
    const stays = !known && !(inDoubt && !settled.status);
    if (stays) lines.map((each) => (each.key === line.key ? settled : each));
    if (stays && settled.status && !lines.find(({ key }) => key === id)) lines.append(settled);
    if (known?.status === "refused") lines.map((each) => (each === known ? { ...known, text } : each));
    lines.remove(({ key }) => key === line.key);
  }

  /** @param {Api.Events["standing"]} standing */
  #takeStanding({ banned, held }) {
    this.#facts.banned = banned;
    clearTimeout(this.#banTimer);
    if (banned?.until) {
      const left = Math.min(banned.until - this.#client.now(), 2 ** 31 - 1);
      this.#banTimer = setTimeout(() => {
        this.#takeStanding({ room: this.#room, banned: Number(banned.until) > this.#client.now() ? banned : null, held: [] });
        this.#changed();
      }, left);
    }
    for (const { id, text } of held) {
      if (this.#lines.find(({ key }) => key === id) || this.#deleted.has(id)) continue;
      if (this.#confirm(text)) this.#remember(id, this.#client.now()).claimed = true;
      this.#lines.append(this.#ownLine(id, { text, status: "held" }));
    }
  }

  /** @param {Api.RoomEvent} event @returns {Api.Line} */
  #lineOf(event) {
    const mine = event.kind === "chat" && event.user === this.#client.user?.id;
    return /** @type {Api.Line} */ ({ ...event, key: event.id, mine });
  }

  /** @param {string} key @param {Partial<Api.Line>} fields @returns {Api.Line} */
  #ownLine(key, fields) {
    const { id: user, name } = this.#client.user ?? {};
    return { key, id: key, kind: "chat", at: this.#client.now(), user, name, mine: true, ...fields };
  }

  /** @param {string} id @param {number} at @returns {OwnLine} */
  #remember(id, at) {
    let own = this.#memory.own.find((each) => each.id === id);
    if (!own) this.#memory.own = [...this.#memory.own, (own = { id, at })].slice(-MAX_OWN_LINES);
    return own;
  }

  #recall() {
    const { user, url } = this.#client;
    const name = user && `room ${url} ${this.#room} ${user.id}`;
    if (!name || name === this.#memoryName) return;
    this.#memoryName = name;
    this.#memory = { own: [], slowUntil: 0, voted: null, muted: this.#memory.muted, ...recall(name) };
  }

  #changed() {
    this.#lines.trim();
    this.#view = null;
    const memory = JSON.stringify(this.#memory);
    if (this.#memoryName && memory !== this.#saved) keep(this.#memoryName, this.#memory);
    this.#saved = memory;
    for (const listener of [...this.#listeners]) listener(this.getSnapshot());
  }
}
