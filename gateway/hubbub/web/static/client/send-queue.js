// The commands that wait for a receipt. They go one at a time, so that a retry cannot be overtaken.

import { HubbubError, SESSION_REFUSED, TOKEN_REFUSED, TOO_LARGE, TRY_LATER, failure, isForNow, isThrownOut } from "./errors.js";
import { SEND_TIMEOUT, retryDelay, sleep } from "./timing.js";

/** @import { Receipt } from "../hubbub.js" */
/** @import { Frame } from "./errors.js" */
/** @import { Link } from "./link.js" */
/** @typedef {{body: string, finish: (outcome: Receipt | HubbubError) => void, delayed: boolean, deadline: number}} Line */

/**
 * @typedef {object} Carrier What the queue needs of its client.
 * @property {() => Link | null} link
 * @property {(link: Link, body: string) => Promise<Frame>} send
 * @property {(refusal: HubbubError) => void} signInAgain
 * @property {(refusal: HubbubError) => void} giveUp
 */

const PACE_MARGIN = 50; // milliseconds
const MAX_UNSENT = 100;
const MAX_COMMAND_BYTES = 65_536;

const timeout = () => failure("timeout", "the node did not answer");

export class SendQueue {
  /** @type {Line[]} */ #unsent = [];
  #sending = false;
  #carrier;

  /** @param {Carrier} carrier */
  constructor(carrier) {
    this.#carrier = carrier;
  }

  /** @param {string} body @param {boolean} inOutage @returns {Promise<Receipt>} */
  async add(body, inOutage) {
    if (this.#unsent.length >= MAX_UNSENT) throw failure("queue_full", "too many lines are waiting to be sent");
    if (new Blob([body]).size > MAX_COMMAND_BYTES) throw new HubbubError(TOO_LARGE);
    return new Promise((resolve, reject) => {
      const timer = setTimeout(() => finish(timeout()), SEND_TIMEOUT);
      /** @type {Line["finish"]} */
      const finish = (outcome) => {
        clearTimeout(timer);
        this.#unsent = this.#unsent.filter((line) => line.finish !== finish);
        if (outcome instanceof HubbubError) reject(outcome);
        else resolve(outcome);
      };
      const delayed = inOutage || this.#unsent.some((line) => line.delayed);
      this.#unsent.push({ body, finish, delayed, deadline: Date.now() + SEND_TIMEOUT });
      this.flush();
    });
  }

  noteOutage() {
    for (const line of this.#unsent) line.delayed = true;
  }

  /** @param {HubbubError} error */
  failAll(error) {
    for (const line of this.#unsent) line.finish(error);
  }

  /** Sends until nothing waits, or there is no link. */
  async flush() {
    if (this.#sending) return;
    this.#sending = true;
    const carrier = this.#carrier;
    for (let attempts = 0, link; (link = carrier.link()) && this.#unsent.length; ) {
      const [line] = this.#unsent;
      // Timers stand still while a device sleeps, and the node may have forgotten the ref meanwhile.
      if (Date.now() > line.deadline) {
        line.finish(timeout());
        continue;
      }
      try {
        const receipt = await carrier.send(link, line.body);
        if (TRY_LATER.test(receipt.reason)) throw new HubbubError({ ...receipt, error: receipt.reason });
        // Lines that piled up in an outage were not typed too fast, so they go at the node's pace.
        if (line.delayed && receipt.reason === "rate_limited") {
          await sleep((receipt.retry_after ?? 1) * 1000 + PACE_MARGIN);
          continue;
        }
        line.finish(/** @type {Receipt} */ (receipt));
        attempts = 0;
      } catch (error) {
        for (const waiting of this.#unsent) waiting.delayed ||= waiting !== line || !(error instanceof HubbubError);
        const refusal = error instanceof HubbubError ? error : null;
        if (refusal && isThrownOut(refusal)) {
          line.finish(refusal);
          carrier.giveUp(refusal);
        } else if (refusal && (SESSION_REFUSED.test(refusal.code) || TOKEN_REFUSED.test(refusal.code))) {
          if (carrier.link() === link) carrier.signInAgain(refusal);
        } else if (refusal && !isForNow(refusal)) line.finish(refusal);
        else if (refusal || carrier.link() === link) {
          await sleep(retryDelay(Math.min(attempts++, 3), refusal?.retryAfter));
        }
      }
    }
    this.#sending = false;
  }
}
