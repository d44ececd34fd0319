// Requests to the node, and the credential that they carry. It lasts as long as the tab.

const BASE = new URL("..", import.meta.url);
const STORAGE_KEY = `hubbub.console ${BASE.pathname}`;
const READ_TIMEOUT = 15_000;
const WRITE_TIMEOUT = 130_000; // a node gives a route two minutes

export class ApiError extends Error {
  /** @param {string} code @param {string} message */
  constructor(code, message, status = 0, details = {}) {
    super(message);
    this.code = code;
    this.status = status;
    this.details = details;
  }
}

let credential = "";
/** @type {(error: ApiError) => void} */
let refused = () => {};
try {
  credential = sessionStorage.getItem(STORAGE_KEY) ?? "";
} catch {
  // Without storage, a reload asks again.
}

export const hasCredential = () => Boolean(credential);

/** An empty one signs out. @param {string} secret */
export function setCredential(secret) {
  credential = secret;
  try {
    if (secret) sessionStorage.setItem(STORAGE_KEY, secret);
    else sessionStorage.removeItem(STORAGE_KEY);
  } catch {
    // As above.
  }
}

/** @param {typeof refused} listener Told when the node stops accepting the credential. */
export function onRefused(listener) {
  refused = listener;
}

/** The address of one of the node's paths, behind any prefix. @param {string} path */
export function addressOf(path) {
  if (!path.startsWith("/")) throw new TypeError("a path starts with /");
  return new URL(`.${path}`, BASE).href;
}

/** A template tag that escapes names. @param {TemplateStringsArray} parts @param {(string | number)[]} names */
export function path(parts, ...names) {
  // A browser would take these for steps in the path, however they were escaped.
  if (names.some((name) => name === "." || name === ".."))
    throw new ApiError("bad_name", "a URL cannot hold that name");
  return String.raw({ raw: parts }, ...names.map(encodeURIComponent));
}

/** Leaves out empty values. @param {Record<string, string | number | null | undefined>} fields */
export function query(fields) {
  const given = Object.entries(fields).flatMap(([name, value]) => (value ? [[name, String(value)]] : []));
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

/**
 * The decoded answer, or an ApiError.
 * @param {string} method @param {string} path @param {unknown} [body] Sent as JSON, unless it is a Blob.
 * @returns {Promise<any>}
 */
export async function request(method, path, body, secret = credential) {
  // The second step of some work may come after a sign-out.
  if (!secret) throw new ApiError("token_required", "you are signed out", 401);
  const asJson = body !== undefined && !(body instanceof Blob);
  const response = await fetch(addressOf(path), {
    method,
    headers: { Authorization: `Bearer ${secret}`, ...(asJson && { "Content-Type": "application/json" }) },
    body: asJson ? JSON.stringify(body) : /** @type {Blob | undefined} */ (body),
    cache: "no-store",
    signal: AbortSignal.timeout(method === "GET" ? READ_TIMEOUT : WRITE_TIMEOUT),
  }).catch(() => Promise.reject(new ApiError("unreachable", "the node does not answer")));
  if (response.status === 204) return null;
  const answer = await response.json().catch(() => undefined);
  if (response.ok && answer !== undefined) return answer;
  // A balancer answers for a node that is away, in words of its own.
  const unread = response.status > 501 ? "no node answers behind the proxy" : "the answer could not be read";
  const message = answer?.message ?? `${unread} (HTTP ${response.status})`;
  const error = new ApiError(answer?.error ?? "bad_answer", message, response.status, answer);
  if (response.status === 401 && secret === credential) refused(error);
  throw error;
}

/** @param {string} path */
export const get = (path) => request("GET", path);
