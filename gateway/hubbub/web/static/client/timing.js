// Waiting, and chance.

// Milliseconds.
export const ANSWER_TIMEOUT = 3500; // on an open connection; a node waits 3 s for its store
export const REQUEST_TIMEOUT = 10_000;
export const SEND_TIMEOUT = 120_000;
export const REF_MEMORY = 300_000; // for so long a node knows a repeated line by its ref

/** @type {(ms: number) => Promise<void>} */
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
/** @type {(attempts: number, first: number, most: number) => number} */
export const backoff = (attempts, first, most) => Math.min(first * 2 ** attempts, most) * (0.5 + Math.random() / 2);
/** @type {(attempts: number, retryAfter?: number) => number} */
export const retryDelay = (attempts, retryAfter = 0) => retryAfter * 1000 + backoff(attempts, 500, 15_000);
// crypto.randomUUID is missing on plain-http pages.
export const randomId = () => Array.from(crypto.getRandomValues(new Uint32Array(3)), (n) => n.toString(36)).join("-");
