// Reads the archive a little ahead of the picture and, for a pane, back from where the viewer has sought to.

/** @import { RoomEvent } from "./comment.js" */

const WINDOW_MS = 30_000;
const AHEAD_MS = 15_000;
const RETRY_MS = 5000;
const PATIENCE_MS = 20_000;
const PAGE = 1000;

/**
 * @typedef {object} Source
 * @property {string | URL} [url] The node. The default is where this module was loaded from.
 * @property {string} [token]
 * @property {() => string | null | Promise<string | null>} [getToken] Called for each request.
 */

/** Its place on the video's timeline, in milliseconds. @param {any} event */
const timeOf = ({ data, at }) => (Number.isFinite(data?.time) ? Math.floor(data.time * 1000) : at);

export class Replay {
  /** Whether the archive has lost lines here, or cannot be read. @type {"gap" | "unread" | null} */
  trouble = null;
  #hasGap = false;
  /** What has been read, in milliseconds on the video's timeline. */
  #from = 0;
  #to = 0;
  /** Within the window that starts at `#to`. @type {{after: string, reached: number} | null} */
  #page = null;
  /** What a pane still lacks: `count` lines from before `to`. */
  #earlier = { count: 0, to: 0, span: WINDOW_MS };
  #hasJumped = false;
  #busy = false;
  #backlog;
  #address;
  #source;
  #take;

  /**
   * @param {string} room @param {Source} source @param {(events: RoomEvent[]) => void} take
   * @param {{count: number, since: number}} [backlog] How many lines from before the picture, and from how far back.
   */
  constructor(room, source, take, backlog = { count: 0, since: 0 }) {
    const node = source.url ? new URL(`${source.url}`.replace(/\/?$/, "/"), location.href) : new URL("..", import.meta.url);
    this.#address = new URL(`v1/archive/${encodeURIComponent(room)}`, node);
    this.#source = source;
    this.#take = take;
    this.#backlog = backlog;
  }

  /** @param {number} seconds Where the picture is. @param {boolean} playedOn Whether it got there with no seek. */
  async advance(seconds, playedOn) {
    const now = Math.floor(seconds * 1000);
    const reached = () => this.#page?.reached ?? this.#to;
    this.#hasJumped ||= now < this.#from || (!playedOn && now > reached() + 1000);
    if (this.#busy) return;
    if (this.#hasJumped) {
      [this.#to, this.#page, this.#hasJumped, this.#hasGap] = [now, null, false, false];
      this.#earlier = { count: this.#backlog.count, to: now, span: WINDOW_MS };
    }
    const lacksEarlier = this.#earlier.count > 0 && this.#earlier.to > this.#backlog.since;
    if (reached() - now > AHEAD_MS && !lacksEarlier) return;
    // What lies further back may have been forgotten.
    this.#from = now - 1000;
    this.#busy = true;
    try {
      await (lacksEarlier && reached() > now ? this.#readBack() : this.#readOn(now));
      this.trouble = this.#hasGap ? "gap" : null;
    } catch (error) {
      this.trouble = "unread";
      console.warn("hubbub: cannot read the archive:", error);
      await new Promise((resume) => setTimeout(resume, RETRY_MS * (0.5 + Math.random())));
    }
    this.#busy = false;
  }

  /** All of a break is read too. @param {number} now */
  async #readOn(now) {
    const to = Math.max(this.#to, this.#page?.reached ?? now, now) + WINDOW_MS;
    const { events, next } = await this.#read(this.#to, to, this.#page?.after);
    this.#take(events);
    this.#page = next && { after: next, reached: timeOf(events.at(-1)) };
    if (!next) this.#to = to;
  }

  /** The archive is read only forwards, so this looks for a span that fits one page. */
  async #readBack() {
    const { count, to, span } = this.#earlier;
    const from = Math.max(this.#backlog.since, to - span);
    const { events, next } = await this.#read(from, to);
    if (next && span > 1) this.#earlier = { count, to, span: Math.max(1, Math.min(Math.floor(span / 4), to - timeOf(events.at(-1)))) };
    else {
      this.#earlier = { count: count - events.length, to: from, span: span * 3 };
      this.#take(events);
    }
  }

  /** @param {number} from @param {number} to @param {string} [after] */
  async #read(from, to, after) {
    const query = new URLSearchParams({ by: "time", from: `${from}`, to: `${to}`, limit: `${PAGE}`, ...(after && { after }) });
    const token = this.#source.getToken ? await this.#source.getToken() : this.#source.token;
    const response = await fetch(`${this.#address}?${query}`, {
      headers: token ? { Authorization: `Bearer ${token}` } : {},
      signal: AbortSignal.timeout(PATIENCE_MS),
    });
    const page = await response.json();
    if (!response.ok) throw new Error(page.message);
    this.#hasGap ||= Boolean(page.gap);
    return page;
  }
}
