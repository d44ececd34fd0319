// Reads the archive a little ahead of the picture.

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

export class Replay {
  /** What has been read, in milliseconds on the video's timeline. */
  #from = 0;
  #to = 0;
  /** Within the window that starts at `#to`. @type {{after: string, reached: number} | null} */
  #page = null;
  #busy = false;
  #address;
  #source;
  #take;

  /** @param {string} room @param {Source} source @param {(events: RoomEvent[]) => void} take */
  constructor(room, source, take) {
    const node = source.url ? new URL(`${source.url}`.replace(/\/?$/, "/"), location.href) : new URL("..", import.meta.url);
    this.#address = new URL(`v1/archive/${encodeURIComponent(room)}`, node);
    this.#source = source;
    this.#take = take;
  }

  /** @param {number} seconds Where the picture is. */
  async advance(seconds) {
    if (this.#busy) return;
    const now = Math.floor(seconds * 1000);
    const reached = this.#page?.reached ?? this.#to;
    if (now < this.#from || now > reached + 1000) {
      this.#to = now;
      this.#page = null;
    } else if (reached - now > AHEAD_MS) return;
    // What lies further back may have been forgotten.
    this.#from = now - 1000;
    this.#busy = true;
    try {
      await this.#read();
    } catch (error) {
      console.warn("hubbub: cannot read the archive:", error);
      await new Promise((resume) => setTimeout(resume, RETRY_MS * (0.5 + Math.random())));
    }
    this.#busy = false;
  }

  async #read() {
    const query = new URLSearchParams({ by: "time", from: `${this.#to}`, to: `${this.#to + WINDOW_MS}`, limit: `${PAGE}` });
    if (this.#page) query.set("after", this.#page.after);
    const token = this.#source.getToken ? await this.#source.getToken() : this.#source.token;
    const response = await fetch(`${this.#address}?${query}`, {
      headers: token ? { Authorization: `Bearer ${token}` } : {},
      signal: AbortSignal.timeout(PATIENCE_MS),
    });
    const { events, next, message } = await response.json();
    if (!response.ok) throw new Error(message);
    this.#take(events);
    const last = events.at(-1);
    this.#page = next && { after: next, reached: Number.isFinite(last.data?.time) ? last.data.time * 1000 : last.at };
    if (!next) this.#to += WINDOW_MS;
  }
}
