// Reads all that the panel shows, afresh each time, so that no tab keeps what the node no longer has.

/** @typedef {{id: string, user: string, name?: string, text: string, at: number, ranked?: true, data?: {live?: unknown}}} Post */
/** @typedef {{posts: Post[], cursor: string, more: boolean, gap?: true}} Page */
/** @typedef {(method: string, path: string, body?: object) => Promise<any>} Call */

export const LARGEST_PAGE = 1000;
const MAX_SUGGESTED = 3;
const TIMEOUT_MS = 15_000;

/** @param {string} user @param {string} token @returns {Call} */
export function callsOf(user, token) {
  const base = new URL(`../../v1/timeline/${encodeURIComponent(user)}/`, import.meta.url);
  const headers = { Authorization: `Bearer ${token}` };
  return async (method, path, body) => {
    const options = { method, headers, body: JSON.stringify(body), signal: AbortSignal.timeout(TIMEOUT_MS) };
    const response = await fetch(new URL(path, base), { ...options, cache: "no-store" }).catch(() => null);
    const answer = await response?.json().catch(() => null);
    if (!answer || !response?.ok) throw new Error(answer?.message ?? "the node does not answer");
    return answer;
  };
}

/** The last posts of the `inbox` or of the user's own `posts`. @param {Call} call @param {string} box @param {number} count */
async function readLast(call, box, count) {
  /** @type {Page} */
  let all = { posts: [], cursor: "", more: true };
  while (all.more && all.posts.length < count) {
    const limit = Math.min(count - all.posts.length, LARGEST_PAGE);
    /** @type {Page} */
    const page = await call("GET", `${box}?before=${all.posts[0]?.id ?? "latest"}&limit=${limit}`);
    all = { ...page, posts: [...page.posts, ...all.posts], cursor: all.cursor || page.cursor, more: page.more && page.posts.length > 0 };
  }
  return all;
}

/** Ranked items come only with forward pages. @param {Call} call @param {string} cursor */
async function readSuggested(call, cursor) {
  const suggested = [];
  for (let more = true; more && suggested.length < MAX_SUGGESTED; ) {
    /** @type {Page} */
    const page = await call("GET", `inbox?after=${cursor}`);
    const ranked = page.posts.filter((post) => post.ranked);
    suggested.push(...ranked);
    [cursor, more] = [page.cursor, ranked.length > 0];
  }
  return suggested;
}

/** The newest posts of the user and of those whom they follow, newest first. @param {Call} call @param {number} count */
export async function readFeed(call, count) {
  const [inbox, own] = await Promise.all([readLast(call, "inbox", count), readLast(call, "posts", count)]);
  const posts = [...inbox.posts, ...own.posts].sort((one, other) => Number(other.id) - Number(one.id));
  const more = inbox.more || own.more || posts.length > count;
  return { suggested: await readSuggested(call, inbox.cursor), posts: posts.slice(0, count), more, gap: inbox.gap };
}

/** @param {Call} call @param {number} count */
export async function readFollowing(call, count) {
  /** @type {string[]} */
  const users = [];
  for (let after = ""; ; ) {
    const page = await call("GET", `following?limit=${LARGEST_PAGE}&after=${encodeURIComponent(after)}`);
    users.push(...page.following.map((/** @type {{user: string}} */ each) => each.user));
    if (!(after = page.next) || users.length >= count) return { users, total: Number(page.total) };
  }
}
