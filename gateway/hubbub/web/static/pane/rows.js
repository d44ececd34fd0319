// Draws one line.

import { MAYBE_SENT, isPublished } from "../client/lines.js";
import { h } from "./dom.js";

/** @import { Line } from "../hubbub.js" */
/** @import { Words } from "./words.js" */

/**
 * @typedef {object} Look What a row needs besides its line.
 * @property {Words} words
 * @property {string} viewer The viewer's name, to find mentions.
 * @property {string[]} avatarHosts If there are any, the only ones allowed.
 * @property {((line: Line) => Node | string | null | undefined) | undefined} renderCustom
 * @property {((deed: "menu" | "retry" | "edit" | "dismiss", line: Line) => void) | undefined} act
 */

const MAX_BADGES = 5;

/** @param {string} user */
const hueOf = (user) => [...user].reduce((hue, char) => (hue * 31 + char.charCodeAt(0) * 47) % 360, 0);
/** A pin's fields may be any JSON. @param {Line} line */
export const nameOf = ({ name, user }) => [name, user].find((each) => each && typeof each === "string") ?? "";

/** The address, if it is whole, https, has no password and is on an allowed host. @param {unknown} address @param {string[]} hosts */
export function safeAvatar(address, hosts) {
  try {
    const url = new URL(typeof address === "string" ? address : "");
    const allowed = !hosts.length || hosts.includes(url.hostname);
    return url.protocol === "https:" && !url.username && !url.password && allowed ? url.href : undefined;
  } catch {
    return undefined;
  }
}

/** @param {Line} line @param {Line | undefined} parent The line that it answers. @param {Look} look */
export function drawRow(line, parent, look) {
  const { words } = look;
  if (line.kind === "chat") return drawChat(line, parent, look);
  if (line.kind === "notice") {
    return h("p", { class: "notice", part: "notice", dir: "auto", "data-id": line.id, "data-label": words.say("notice") }, line.text);
  }
  if (line.kind !== "custom") return h("p", { class: `marker ${line.kind}` }, line.text ?? words.say(line.kind, line.count));
  try {
    const content = look.renderCustom?.(line);
    return h("div", { class: "custom", part: "custom", dir: "auto", hidden: !content }, content);
  } catch (error) {
    reportError(error);
    return h("div", { hidden: true });
  }
}

/** @param {Line} line @param {Line | undefined} parent @param {Look} look */
function drawChat(line, parent, look) {
  const { words, viewer, act } = look;
  const { text = "", status, mine } = line;
  const [name, published] = [nameOf(line) || words.say("you"), isPublished(line)];
  const forViewer = !mine && (parent?.mine || mentions(text, viewer));
  const quote = parent?.text ? `${nameOf(parent)}: ${parent.text.slice(0, 200)}` : words.say("unseenLine");
  const row = h(
    "div",
    { class: ["line", status, mine && "mine", forViewer && "mention"].filter(Boolean).join(" "), part: "line", "data-id": published && line.id },
    drawAvatar(line, name, look.avatarHosts),
    h(
      "div",
      { class: "body" },
      line.reply_to && h("p", { class: "quote", dir: "auto" }, quote),
      // The direction skips what is in a <bdi>, so it is that of the text.
      h("p", { dir: "auto" }, ...drawBadges(line, words), h("bdi", { class: "name", part: "name" }, name), " ", h("span", { class: "text", part: "text" }, text)),
      status && drawVerdict(line, look),
    ),
    act && published && h("button", { class: "more", tabindex: -1, "aria-label": words.say("actions", name) }, "⋯"),
  );
  row.style.setProperty("--hue", String(hueOf(line.user ?? "")));
  if (act && published) row.addEventListener("click", () => String(getSelection() ?? "") || act("menu", line));
  return row;
}

/** "@Ana" is not a mention in "@Anabel", but Chinese may follow it with no space. @param {string} text @param {string} name */
function mentions(text, name) {
  const rests = name ? text.toLowerCase().split(`@${name.toLowerCase()}`).slice(1) : [];
  return rests.some((rest) => !/^[\p{Script=Latin}\p{Script=Cyrillic}\d_]/u.test(rest));
}

/** @param {Line} line @param {string} name @param {string[]} hosts */
function drawAvatar({ profile }, name, hosts) {
  const avatar = h("span", { class: "avatar", part: "avatar", "aria-hidden": "true", "data-initial": [...name][0] });
  const src = safeAvatar(profile?.avatar, hosts);
  const onerror = () => avatar.replaceChildren();
  if (src) avatar.append(h("img", { alt: "", loading: "lazy", referrerpolicy: "no-referrer", onerror, src }));
  return avatar;
}

/** @param {Line} line @param {Words} words */
function drawBadges({ roles = [], profile = {} }, words) {
  const { badges, level } = profile;
  const own = (Array.isArray(badges) ? badges : []).filter((badge) => typeof badge === "string");
  if (typeof level === "number") own.push(words.say("level", level));
  return [
    ...roles.map((role) => h("bdi", { class: "badge", part: "badge", "data-role": role }, words.role(role))),
    ...own.slice(-MAX_BADGES).map((badge) => h("bdi", { class: "badge", part: "badge" }, badge)),
  ].flatMap((badge) => [badge, " "]);
}

/** @param {Line} line @param {Look} look */
function drawVerdict(line, { words, act }) {
  const { status, reason, message, retryAfter } = line;
  const why = words.why(reason === "banned" && retryAfter ? "timed_out" : reason, message);
  const wait = retryAfter ? words.say("tryIn", words.duration(retryAfter)) : "";
  /** @type {("retry" | "edit" | "dismiss")[]} */
  const deeds = status === "failed" || status === "rejected" ? ["edit", "dismiss"] : [];
  if ((status === "failed" && reason !== MAYBE_SENT) || retryAfter) deeds.unshift("retry");
  const buttons = deeds.map((deed) => h("button", { class: `link ${deed}`, onclick: () => act?.(deed, line) }, words.say(deed)));
  return h("p", { class: "outcome" }, h("span", { class: "verdict" }, words.find(`status.${status}`, why), wait), ...buttons);
}
