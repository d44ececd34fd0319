import { randomId } from "./timing.js";

const SLOTS = 3;
const SLOT_LEASE = 90_000; // milliseconds

/**
 * On HTTP/1.1 all tabs share six connections to a host, so only a few may hold one open. They agree
 * through leases in localStorage, which unlike Web Locks exists on plain-http pages. The oldest claims win.
 */
export class Slot {
  #origin;
  #key = "";
  #renewAt = 0;

  /** @param {string} origin */
  constructor(origin) {
    this.#origin = origin;
  }

  /** Takes or renews a slot, and says whether this client has one. */
  claim() {
    if (!globalThis.document || Date.now() < this.#renewAt) return true;
    try {
      if (!this.#key && (this.#multiplexed() || this.#holders().length >= SLOTS)) return this.#multiplexed();
      this.#key ||= `hubbub.slot ${this.#origin} ${Date.now()} ${randomId()}`;
      localStorage.setItem(this.#key, String(Date.now() + SLOT_LEASE));
      this.#renewAt = Date.now() + SLOT_LEASE / 6;
      return !this.yieldIfOutranked();
    } catch {
      this.#key = "";
      return true; // Without storage, tabs cannot know of each other.
    }
  }

  /** Tabs that claim at the same moment learn only afterwards who won. */
  yieldIfOutranked() {
    const outranked = Boolean(this.#key) && this.#holders().indexOf(this.#key) >= SLOTS;
    if (outranked) this.release();
    return outranked;
  }

  release() {
    if (this.#key) localStorage.removeItem(this.#key);
    [this.#key, this.#renewAt] = ["", 0];
  }

  #holders() {
    const keys = () => Object.keys(localStorage).filter((key) => key.startsWith(`hubbub.slot ${this.#origin} `));
    for (const key of keys()) if (Number(localStorage.getItem(key)) < Date.now()) localStorage.removeItem(key);
    return keys().sort();
  }

  #multiplexed() {
    const loaded = /** @type {PerformanceResourceTiming[]} */ (performance.getEntriesByType("resource"));
    return loaded.some(({ name, nextHopProtocol: via }) => name.startsWith(`${this.#origin}/`) && /^h[23]/.test(via));
  }
}
