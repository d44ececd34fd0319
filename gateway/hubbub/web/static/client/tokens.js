import { failure } from "./errors.js";
import { REQUEST_TIMEOUT } from "./timing.js";

/** An empty answer is a failed request's body, and must not make a guest. @param {import("../hubbub.js").Options["getToken"]} getToken */
export async function fetchToken(getToken) {
  if (!getToken) return null;
  const patience = new AbortController();
  const tooLate = new Promise((_, reject) => patience.signal.addEventListener("abort", () => reject("no answer")));
  const timer = setTimeout(() => patience.abort(), REQUEST_TIMEOUT);
  try {
    const token = await Promise.race([tooLate, Promise.resolve({ signal: patience.signal }).then(getToken)]);
    if (token === null || token === undefined) return null;
    if (typeof token !== "string" || !token.trim()) throw "it gave neither a token nor null";
    // A site may answer with its sign-in page, which must not travel to the node in an address.
    if (token.trim().startsWith("<")) throw "it gave a web page, not a token";
    return token.trim();
  } catch (cause) {
    throw failure("get_token_failed", `getToken failed: ${cause}`);
  } finally {
    clearTimeout(timer);
  }
}
