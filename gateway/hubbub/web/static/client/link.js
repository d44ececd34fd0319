// The three transports, and the race between them.

import { HubbubError, Silence, TOO_LARGE, request } from "./errors.js";
import { ANSWER_TIMEOUT, REQUEST_TIMEOUT, sleep } from "./timing.js";

/** @import * as Api from "../hubbub.js" */
/** @import { Frame } from "./errors.js" */
/** @import { Room } from "./batches.js" */

// Milliseconds.
const HEAD_START = 1500; // of each transport over the next
const POLL_INTERVAL = 1000;

/** One connection, or one run of polls. `frames` yields what arrives, and ends only by throwing. */
export class Link {
  #stop = new AbortController();
  #watchdog = 0;
  /** @type {Map<string, (answer: Frame) => void>} */ awaited = new Map();
  /** @type {WebSocket | null} */ socket = null;
  startedAt = Date.now();

  /**
   * @param {Api.Transport} transport
   * @param {Map<string, Room | null>} rooms What the node was asked for; null for a room since left.
   * @param {{url: (path: string, extra?: Frame) => string, heartbeat: () => number, mayHold: () => boolean}} client
   */
  constructor(transport, rooms, client) {
    this.transport = transport;
    this.rooms = rooms;
    this.client = client;
    this.#expectWithin(REQUEST_TIMEOUT);
    this.frames = { websocket: this.#websocket, stream: this.#stream, poll: this.#poll }[transport].call(this);
  }

  /** @param {Error} [reason] */
  close(reason) {
    clearTimeout(this.#watchdog);
    this.#stop.abort(reason);
  }

  /** Sends a command on the socket. @type {(key: string, body: string) => Promise<Frame>} */
  async ask(key, body) {
    this.#stop.signal.throwIfAborted();
    const timer = setTimeout(() => this.close(new Silence()), ANSWER_TIMEOUT);
    /** @type {Frame} */
    const answer = await new Promise((resolve) => {
      this.awaited.set(key, resolve);
      this.socket?.send(body);
    });
    clearTimeout(timer);
    this.awaited.delete(key);
    if (answer.type === "error") throw new HubbubError(answer);
    if (!answer.type) throw this.#stop.signal.reason;
    return answer;
  }

  /** @param {number} ms */
  #expectWithin(ms = 2 * this.client.heartbeat() * 1000 + ANSWER_TIMEOUT) {
    clearTimeout(this.#watchdog);
    this.#watchdog = setTimeout(() => this.close(new Silence()), ms);
  }

  /** @returns {AsyncGenerator<Frame[], never>} */
  async *#websocket() {
    const { signal } = this.#stop;
    const socket = (this.socket = new WebSocket(this.client.url("ws", { beat: 1 }).replace(/^http/, "ws")));
    /** @type {string[]} */
    const arrived = [];
    let wake = () => {};
    socket.onmessage = ({ data }) => {
      arrived.push(data);
      wake();
    };
    socket.onclose = ({ code }) => {
      if (code === 1009) this.awaited.get("send")?.(TOO_LARGE);
      this.close(new Error("the socket closed"));
    };
    signal.onabort = () => {
      socket.close();
      for (const resolve of this.awaited.values()) resolve({});
      wake();
    };
    for (;;) {
      if (!arrived.length && !signal.aborted) await new Promise((resolve) => (wake = () => resolve(null)));
      signal.throwIfAborted();
      yield arrived.splice(0).map((text) => JSON.parse(text));
      this.#expectWithin();
    }
  }

  /** Not EventSource, which hides both refusals and heartbeats. @returns {AsyncGenerator<Frame[], never>} */
  async *#stream() {
    if (!this.client.mayHold()) throw new Error("other tabs hold the connections");
    const { signal } = this.#stop;
    const url = this.client.url("stream", { ids: 0 });
    const { body } = await request(url, { signal, headers: { Accept: "text/event-stream" } });
    const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
    for (let unfinished = ""; ; ) {
      const text = (await reader?.read())?.value;
      if (text === undefined || !this.client.mayHold()) throw new Error("the stream ended");
      const events = (unfinished + text).split("\n\n");
      unfinished = events.pop() ?? "";
      const lines = events.flatMap((event) => event.split("\n")).filter((line) => line.startsWith("data:"));
      if (events.length) yield lines.map((line) => JSON.parse(line.slice("data:".length)));
      // A node writes events whole, so half of one means that a proxy is sitting on the rest.
      this.#expectWithin(unfinished ? ANSWER_TIMEOUT : undefined);
    }
  }

  /** @returns {AsyncGenerator<Frame[], never>} */
  async *#poll() {
    // The first poll does not wait, to show at once whether polling works. It is greeted as any new connection is.
    for (let first = true; ; first = false) {
      const wait = !first && this.client.mayHold() ? Math.min(25, Math.ceil(this.client.heartbeat())) : 0;
      const askedAt = performance.now();
      this.#expectWithin(wait * 1000 + REQUEST_TIMEOUT);
      const url = this.client.url("poll", first ? { wait, hello: 1 } : { wait });
      const response = await request(url, { signal: this.#stop.signal });
      /** @type {Frame[]} */
      const frames = await response.json();
      clearTimeout(this.#watchdog);
      yield frames;
      // No timer between long polls, which would slow a hidden tab to one a minute.
      const pause = askedAt + POLL_INTERVAL - performance.now();
      if (pause > 0 && (!this.client.mayHold() || (wait && !frames.length))) await sleep(pause);
      this.#stop.signal.throwIfAborted();
    }
  }
}

/**
 * Starts each transport when the one before has failed or used up its head start, and keeps the first to
 * deliver. A slow network thus still gets the best one. A refusal by the node ends the race.
 * @param {Api.Transport[]} transports @param {(transport: Api.Transport) => Link} open @param {AbortSignal} signal
 * @returns {Promise<[Link, Frame[]]>}
 */
export async function race(transports, open, signal) {
  signal.throwIfAborted();
  /** @type {Link[]} */ const links = [];
  /** @type {Link | undefined} */ let winner;
  let [timer, failed, over] = [0, 0, false];
  try {
    /** @type {[Link, Frame[]]} */
    const first = await new Promise((resolve, reject) => {
      const startNext = () => {
        clearTimeout(timer);
        if (over || links.length === transports.length) return;
        const link = open(transports[links.length]);
        links.push(link);
        timer = setTimeout(startNext, HEAD_START);
        link.frames.next().then(
          ({ value }) => resolve([link, value]),
          (error) => {
            if (error instanceof HubbubError || ++failed === transports.length) reject(error);
            else if (link === links.at(-1)) startNext();
          },
        );
      };
      signal.onabort = () => reject(signal.reason);
      startNext();
    });
    winner = first[0];
    return first;
  } finally {
    over = true;
    for (const link of links) if (link !== winner) link.close();
  }
}
