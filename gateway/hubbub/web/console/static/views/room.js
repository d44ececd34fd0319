// One room: its chat, held lines and buckets, and the cards that plugins add.

import { get, path, query, request } from "../api.js";
import { fill, h, quoted } from "../dom.js";
import { attempt, confirmed, toast } from "../feedback.js";
import { plural } from "../format.js";
import { failure, region } from "../loading.js";
import { box, button, card, form, heading, input, submit } from "../parts.js";
import { withAdditions } from "../plugins.js";
import { bucketList } from "./buckets.js";
import { Chat } from "./chat.js";
import { holdQueue } from "./held.js";
import { switchesInWords } from "./switches.js";

/** @import { Child, RoomVisit, Visit } from "../types.js" */

/** @param {Visit} visit */
export function showRoom({ subject: room, views, signal }) {
  const audience = h("span", {}, "\u00a0");
  const links = box(
    "row links",
    views.map(({ byRoom, path, title }) => byRoom && h("a", { href: `#/${path}${query({ room })}` }, title)),
    button("Clear chat", () => attempt(() => clear(room)), { class: "small bad" }),
  );
  // One request goes first, so that a forbidden room is one error and not five.
  const body = region(
    signal,
    0,
    () => get(path`/v1/rooms/${room}`).then(() => room),
    () => panels(room, audience, signal),
  );
  return [heading([h("span", { class: "muted" }, "# "), quoted(room)], audience, links), body.element];
}

/** @param {string} room */
async function clear(room) {
  const consequence = ["The live chat of ", quoted(room, "strong"), " is deleted for good. Older lines stay in the archive."];
  if (!(await confirmed("Clear this room's chat?", consequence, "Clear"))) return;
  await request("POST", path`/v1/rooms/${room}/clear`);
  toast("Cleared the chat.");
}

/** @param {string} room @param {HTMLElement} audience @param {AbortSignal} signal */
function panels(room, audience, signal) {
  const chat = new Chat(room, signal);
  const degraded = h("p", { class: "callout warn degraded", role: "status" });
  const buckets = region(
    signal,
    3000,
    () => get(path`/v1/rooms/${room}`),
    ({ viewers, buckets, switches }) => {
      fill(degraded, switches && `In every room, ${switchesInWords(switches).join("; ")}.`);
      audience.textContent = `${plural(viewers, "viewer")} in ${plural(buckets.length, "bucket")}`;
      return bucketList(buckets);
    },
  );
  const notice = input({
    required: true,
    maxlength: 2000,
    placeholder: "Tell the room…",
    "aria-label": "Notice",
    "data-main-box": true,
  });

  async function announce() {
    const text = notice.value.trim();
    if (!text || !(await attempt(() => request("POST", path`/v1/rooms/${room}/events`, { kind: "notice", text }))))
      return;
    if (notice.value.trim() === text) notice.value = "";
    chat.refresh();
  }

  const cards = withAdditions("roomCards", [
    { order: 10, title: "Held lines", show: heldCard },
    { order: 30, title: "Buckets", show: () => buckets.element },
  ]);
  return box(
    "room",
    degraded,
    card("Live chat", [chat.element, form("row composer", announce, notice, submit("Post notice"))], chat.tools),
    box(
      "stack",
      cards.map(({ title, show }) => {
        const tools = box("row");
        return card(title, contentOf(show, { room, signal, refreshChat: chat.refresh, tools }), tools);
      }),
    ),
  );
}

/** @param {RoomVisit} visit */
function heldCard({ room, signal, tools }) {
  const queue = holdQueue(signal, room);
  tools.append(queue.tools);
  return queue.element;
}

/** A card that fails must not cost the room its chat. @param {(visit: RoomVisit) => Child} show @param {RoomVisit} visit */
function contentOf(show, visit) {
  try {
    return show(visit);
  } catch (error) {
    return failure(error, () => location.reload());
  }
}
