// The demo page's timeline. It shows what the node says now: a notice, a timer or another tab only says when to ask.

import { LARGEST_PAGE, callsOf, readFeed, readFollowing } from "./reading.js";

/** @import { Client } from "../../../../gateway/hubbub/web/static/hubbub.js" */
/** @import { Post } from "./reading.js" */

const PAGE = 20;
const MAX_UNASKED_ROWS = 200;
const POLL_MS = 5000;
const REST_MS = 500;

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {object} fields @param {(Node | string)[]} children
 */
function h(tag, fields, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, fields).append(...children);
  return element;
}

/** @param {{client: Client, token?: string, addPanel: (panel: HTMLElement) => void}} page */
export default function mount({ client, token, addPanel }) {
  document.head.append(h("link", { rel: "stylesheet", href: new URL("panel.css", import.meta.url).href }));
  const panel = h("section", { id: "timeline", ariaLabel: "Timeline" }, h("h3", {}, "Timeline"));
  addPanel(panel);
  if (!token) {
    const [command, fragment] = ["hubbub token ana", "#token=…"].map((code) => h("code", {}, code));
    panel.append(h("p", { className: "note" }, "To post and follow, run ", command, " and open this page with ", fragment, " after its address."));
    return;
  }
  const start = () => {
    if (!client.user) return;
    stopWaiting();
    show(panel, client, client.user.id, token);
  };
  const stopWaiting = client.on("status", start);
  start();
}

/** @param {HTMLElement} panel @param {Client} client @param {string} user @param {string} token */
function show(panel, client, user, token) {
  const [room, call, tabs] = [`@${user}`, callsOf(user, token), new BroadcastChannel(`hubbub.timeline ${user}`)];
  const [following, feed] = [h("div", { className: "following" }), h("div", { className: "feed" })];
  const [status, trouble] = [h("p", { className: "note", role: "status" }), h("p", { className: "note bad", role: "alert" })];
  const gap = h("p", { className: "marker gap", hidden: true }, "Older posts did not fit");
  const older = h("button", { className: "quiet", hidden: true, onclick: () => ((wanted += PAGE), refresh()) }, "Older posts");
  const others = h("button", { className: "quiet", hidden: true, onclick: () => ((chips += LARGEST_PAGE), refresh()) });
  /** The ref of each text that was sent and not answered, so that a retry makes no second post. @type {Map<string, string>} */
  const unanswered = new Map();
  let [wanted, chips, oldest, reading, again, work] = [PAGE, LARGEST_PAGE, Infinity, false, false, Promise.resolve()];

  async function refresh() {
    again = reading;
    if (reading || document.hidden) return;
    reading = true;
    try {
      await read();
      trouble.textContent = "";
    } catch (error) {
      trouble.textContent = `This may be out of date: ${Object(error).message}.`;
    }
    // A burst of notices costs few readings.
    setTimeout(() => ((reading = false), again && refresh()), REST_MS);
  }

  async function read() {
    const count = wanted;
    const [found, follows] = await Promise.all([readFeed(call, count + PAGE), readFollowing(call, chips)]);
    // New posts do not push out the older ones that are being read.
    const kept = found.posts.filter(({ id }) => Number(id) >= oldest).length;
    const posts = found.posts.slice(0, Math.max(count, Math.min(kept, MAX_UNASKED_ROWS)));
    [wanted, oldest] = [wanted + Math.max(posts.length - count, 0), Number(posts.at(-1)?.id ?? Infinity)];
    arrange(feed, [...found.suggested, ...posts], ({ id, text }) => `${id} ${text}`, postRow);
    older.hidden = !found.more && posts.length === found.posts.length;
    gap.hidden = !(found.gap && older.hidden);
    arrange(following, follows.users, String, chipOf);
    others.hidden = follows.total <= follows.users.length;
    others.textContent = `${(follows.total - follows.users.length).toLocaleString()} more`;
  }

  /** Changes are made in the order in which they were asked for. @param {() => Promise<string>} step Gives what to say. */
  function change(step) {
    work = work.then(async () => {
      status.textContent = await step().catch((error) => `That failed: ${error.message}.`);
      tabs.postMessage("changed");
      refresh();
    });
  }

  /** @param {string} method @param {string} other */
  async function changeFollow(method, other) {
    await call(method, `following/${encodeURIComponent(other)}`);
    return "";
  }

  /** @param {string} other */
  function chipOf(other) {
    const onclick = () => change(() => changeFollow("DELETE", other));
    return h("button", { className: "quiet", ariaLabel: `Unfollow ${other}`, onclick }, h("bdi", {}, other), " ×");
  }

  /** @param {Post} post */
  function postRow(post) {
    const remove = () => call("DELETE", `posts/${post.id}`).then(() => "Deleted.");
    const onclick = () => confirm(`Delete this post for everyone?\n\n${post.text}`) && change(remove);
    return rowOf(post, post.user === user && !post.ranked ? [h("button", { className: "quiet", onclick }, "Delete")] : []);
  }

  /** @param {string} text */
  async function send(text) {
    if (!unanswered.has(text)) unanswered.set(text, crypto.getRandomValues(new Uint32Array(3)).join("-"));
    const receipt = await call("POST", "posts", { text, ref: unanswered.get(text) });
    unanswered.delete(text);
    if (receipt.status === "deleted") return "That was posted before, and has been deleted.";
    return receipt.status === "held" ? "Your post waits for a moderator." : "Sent to your followers.";
  }

  /** @param {string} label @param {string} placeholder @param {(value: string) => Promise<string>} submit */
  function form(label, placeholder, submit) {
    const input = h("input", { placeholder, ariaLabel: placeholder, dir: "auto", required: true });
    const element = h("form", { autocomplete: "off" }, input, h("button", {}, label));
    element.onsubmit = (event) => {
      event.preventDefault();
      const value = input.value.trim();
      input.value = "";
      if (value) change(() => submit(value).catch((error) => ((input.value ||= value), Promise.reject(error))));
    };
    return element;
  }

  panel.append(
    form("Follow", "A user's id", (other) => changeFollow("PUT", other)),
    h("div", { className: "chips" }, following, others),
    h("div", { className: "scroll" }, feed, gap, older),
    trouble,
    status,
    form("Post", "Tell your followers…", send),
  );
  client.on("batch", (batch) => batch.room === room && refresh());
  client.join(room);
  // No notice tells of an older post's deletion, or of what the user did on another device.
  setInterval(refresh, POLL_MS);
  document.addEventListener("visibilitychange", refresh);
  tabs.onmessage = refresh;
  refresh();
}

/**
 * Gives `list` a child for each item. One that it has already is not touched, and so keeps the focus and a selection.
 * @template Item
 * @param {HTMLElement} list @param {Item[]} items @param {(item: Item) => string} keyOf @param {(item: Item) => HTMLElement} make
 */
function arrange(list, items, keyOf, make) {
  const wanted = new Map(items.map((item) => [keyOf(item), item]));
  const shown = new Map([...list.children].map((child) => [child.getAttribute("data-key") ?? "", child]));
  for (const [key, child] of shown) if (!wanted.has(key)) child.remove();
  let next = list.firstElementChild;
  for (const [key, item] of wanted) {
    const child = shown.get(key) ?? make(item);
    child.setAttribute("data-key", key);
    if (child === next) next = child.nextElementSibling;
    else list.insertBefore(child, next);
  }
}

/** @param {Post} post @param {HTMLElement[]} tools */
function rowOf({ user, name, text, at, ranked, data }, tools) {
  const when = new Date(at).toLocaleString([], { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });
  const byline = h("header", {}, h("bdi", { title: user }, name || user), h("small", {}, ranked ? "Suggested" : when), ...tools);
  const row = h("article", { className: ranked ? "ranked" : "" }, byline, h("p", { dir: "auto" }, text));
  if (typeof data?.live === "string") row.append(h("a", { href: `?room=${encodeURIComponent(data.live)}${location.hash}` }, "Watch"));
  return row;
}
