// The demo page's timeline. A notice in the user's private room only says when to sync; the cursor says what.

/** @import { Client } from "../../../../gateway/hubbub/web/static/hubbub.js" */
/** @typedef {{id: string, user: string, name?: string, text: string, at: number, ranked?: true, data?: {live?: unknown}}} Post */
/** @typedef {{posts: Post[], cursor: string, more: boolean, gap?: true}} Page */

const PAGE = 20;
const MAX_ROWS = 500;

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
  const [room, base] = [`@${user}`, new URL(`../../v1/timeline/${encodeURIComponent(user)}/`, import.meta.url)];
  const [following, feed] = [h("div", { className: "following" }), h("div", { className: "feed" })];
  const status = h("p", { className: "note", role: "status" });
  const older = h("button", { className: "quiet", hidden: true, onclick: () => inTurn(loadOlder) }, "Older posts");
  /** The post that each notice was about. @type {Map<string, string>} */
  const notices = new Map();
  let [cursor, oldest, work] = ["", "latest", Promise.resolve()];

  /** @param {string} method @param {string} path @param {object} [body] */
  async function call(method, path, body) {
    const headers = { Authorization: `Bearer ${token}` };
    const response = await fetch(new URL(path, base), { method, headers, body: JSON.stringify(body) });
    const answer = await response.json();
    if (!response.ok) throw new Error(answer.message);
    return answer;
  }

  /** One at a time, so that two syncs never share a cursor. @param {() => Promise<void>} step */
  function inTurn(step) {
    work = work.then(step).catch((error) => void (status.textContent = `That failed: ${error.message}.`));
  }

  async function loadOlder() {
    /** @type {Page} */
    const page = await call("GET", `inbox?before=${oldest}&limit=${PAGE}`);
    feed.append(...page.posts.map(rowOf).reverse(), ...(page.gap ? [gapRow()] : []));
    cursor ||= page.cursor;
    oldest = page.posts[0]?.id ?? oldest;
    older.hidden = !page.more;
  }

  async function sync() {
    if (!cursor || feed.childElementCount > MAX_ROWS) return reload();
    for (let more = true; more; ) {
      /** @type {Page} */
      const page = await call("GET", `inbox?after=${cursor}`);
      feed.prepend(...page.posts.map(rowOf).reverse(), ...(page.gap ? [gapRow()] : []));
      ({ cursor, more } = page);
    }
  }

  async function reload() {
    /** @type {{following: {user: string}[]}} */
    const list = await call("GET", "following");
    following.replaceChildren(...list.following.map((each) => chipOf(each.user)));
    feed.replaceChildren();
    [cursor, oldest] = ["", "latest"];
    await loadOlder();
    await sync(); // ranked items come only with forward pages
  }

  /** @param {string} method @param {string} other */
  async function changeFollow(method, other) {
    await call(method, `following/${encodeURIComponent(other)}`);
    status.textContent = "";
    await reload();
  }

  /** @param {string} other */
  function chipOf(other) {
    const onclick = () => inTurn(() => changeFollow("DELETE", other));
    return h("button", { className: "quiet", ariaLabel: `Unfollow ${other}`, onclick }, h("bdi", {}, other), " ×");
  }

  /** @param {string} text */
  async function post(text) {
    const receipt = await call("POST", "posts", { text });
    status.textContent = receipt.status === "held" ? "Your post waits for a moderator." : "Sent to your followers.";
  }

  /** @param {string} label @param {string} placeholder @param {(value: string) => Promise<void>} submit */
  function form(label, placeholder, submit) {
    const input = h("input", { placeholder, ariaLabel: placeholder, dir: "auto", required: true });
    const element = h("form", { autocomplete: "off" }, input, h("button", {}, label));
    element.onsubmit = (event) => {
      event.preventDefault();
      const value = input.value.trim();
      input.value = "";
      inTurn(() => submit(value).catch((error) => ((input.value ||= value), Promise.reject(error))));
    };
    return element;
  }

  const followForm = form("Follow", "A user's id", (other) => changeFollow("PUT", other));
  panel.append(followForm, following, h("div", { className: "scroll" }, feed, older), status, form("Post", "Tell your followers…", post));

  client.on("batch", ({ room: from, events, history, gap }) => {
    if (from !== room || !(events.length || history || gap)) return;
    for (const event of events) {
      if (event.kind === "notice" && event.data?.post) notices.set(event.id, Object(event.data.post).id);
      const deleted = event.kind === "delete" && notices.get(event.target ?? "");
      if (deleted) inTurn(async () => feed.querySelector(`[data-post="${CSS.escape(deleted)}"]`)?.remove());
    }
    inTurn(sync);
  });
  client.join(room);
}

/** @param {Post} post */
function rowOf({ id, user, name, text, at, ranked, data }) {
  const when = new Date(at).toLocaleString([], { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });
  const byline = h("header", {}, h("bdi", { title: user }, name || user), h("small", {}, ranked ? "Suggested" : when));
  const row = h("article", { className: ranked ? "ranked" : "" }, byline, h("p", { dir: "auto" }, text));
  if (typeof data?.live === "string") row.append(h("a", { href: `?room=${encodeURIComponent(data.live)}${location.hash}` }, "Watch"));
  row.dataset.post = id;
  return row;
}

function gapRow() {
  return h("p", { className: "marker gap" }, "Older posts did not fit");
}
