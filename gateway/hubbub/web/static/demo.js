import { connect } from "../hubbub.js";
import { ChatLog } from "./chatlog.js";
import { Danmaku } from "./danmaku.js";

/** @import { Batch, HubbubError, RoomEvent, Transport } from "../hubbub.js" */

// A line older than this is catching up, and belongs in the chat pane only.
const FRESH_MS = 5000;

const TRANSPORT_NAMES = { websocket: "WebSocket", stream: "Streaming", poll: "Polling" };
const STATE_NAMES = { connecting: "Connecting…", open: "Live", reconnecting: "Reconnecting…", closed: "Offline" };
const EXPLANATIONS = new Map([
  ["banned", "you are banned from this room"],
  ["blocked_name", "your name has a blocked word"],
  ["blocked_pattern", "it has something that is not allowed here"],
  ["blocked_word", "it has a blocked word"],
  ["forbidden", "you may not write in this room"],
  ["no_newcomers", "newcomers may not chat for now"],
  ["privileged_only", "only hosts, moderators and VIPs may chat"],
  ["rate_limited", "you are sending too fast"],
  ["read_only", "chat is read-only for now"],
  ["room_closed", "chat is closed"],
  ["signed_in_only", "only signed-in viewers may chat"],
  ["slow_mode", "slow mode is on"],
  ["too_long", "it is too long"],
]);
const ENDINGS = new Map([
  ["disconnected", "A moderator has disconnected you."],
  ["token_revoked", "Your sign-in has been revoked."],
]);

const byId = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));
const radios = (/** @type {string} */ id) => [...byId(id).querySelectorAll("input")];
const chosen = (/** @type {string} */ id) => radios(id).find((radio) => radio.checked)?.value;
const chosenTransport = () => /** @type {Transport | "auto"} */ (chosen("transports"));

const query = new URLSearchParams(location.search);
const room = query.get("room") || "lobby";
const token = new URLSearchParams(location.hash.slice(1)).get("token") ?? undefined;
const input = /** @type {HTMLInputElement} */ (byId("text"));
const log = new ChatLog(byId("lines"), byId("scroller"), byId("latest"));
const danmaku = new Danmaku(byId("bullets"));
/** Set once a plugin times the bullets: what it adds to the data of a line that is sent. @type {(() => object) | null} */
let timing = null;
/** While a plugin shows some other chat than the room's live one, what the header says of it. */
let otherChat = "";
let joined = false;

document.title = `${room} · Hubbub`;
byId("room").textContent = room;
for (const swatch of radios("colors")) swatch.style.backgroundColor = swatch.value;
for (const radio of radios("transports")) if (radio.value === query.get("transport")) radio.checked = true;

const client = connect({ token, transport: chosenTransport() });
client.on("status", showStatus);
client.on("batch", showBatch);
client.on("presence", ({ room: of, viewers }) => {
  if (of === room) byId("audience").textContent = `${viewers.toLocaleString()} watching`;
});
client.on("error", (error) => {
  if (error.room === room || client.state === "closed") stop(error.message, ENDINGS.get(error.code));
});
// Not even for a moment may today's chat pass for a replay's, so the plugins have their say first.
if (query.get("replay")) mountPlugins().finally(join);
else {
  join();
  mountPlugins();
}

byId("transports").addEventListener("change", () => {
  const transport = chosenTransport();
  const address = new URL(location.href);
  if (transport === "auto") address.searchParams.delete("transport");
  else address.searchParams.set("transport", transport);
  history.replaceState(null, "", address);
  client.useTransport(transport);
});

// The Enter that ends an IME composition must not send. Safari marks it only by key code 229.
input.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.isComposing || event.keyCode === 229)) event.preventDefault();
});

byId("composer").addEventListener("submit", (event) => {
  event.preventDefault();
  const text = input.value.trim();
  input.value = "";
  input.focus();
  if (text) say(text);
});

function join() {
  joined = true;
  showStatus();
  try {
    client.join(room);
  } catch (error) {
    stop(/** @type {Error} */ (error).message);
  }
}

/** Each is a module whose default export adds to the page. */
async function mountPlugins() {
  const addPanel = (/** @type {HTMLElement} */ panel) => byId("panels").append(panel);
  const takeBullets = (/** @type {() => object} */ moreData) => {
    timing = moreData;
    return danmaku.launch.bind(danmaku);
  };
  const takeChat = (/** @type {string} */ status) => {
    otherChat = status;
    byId("composer").hidden = byId("audience").hidden = true;
    showStatus();
    log.showOnly([]);
    return log.showOnly.bind(log);
  };
  const page = { client, room, token, stage: byId("stage"), addPanel, takeBullets, takeChat };
  /** @type {string[]} */
  const paths = await (await fetch("static/plugins.json")).json();
  await Promise.all(paths.map((path) => import(`..${path}`).then((plugin) => void plugin.default(page)).catch(reportError)));
}

function showStatus() {
  if (!joined) return;
  const { state, transport, user } = client;
  Object.assign(byId("status").dataset, { state, transport: transport ?? "" });
  byId("status").textContent = otherChat || STATE_NAMES[state] + (transport ? ` · ${TRANSPORT_NAMES[transport]}` : "");
  byId("viewer").hidden = !user;
  byId("viewer").lastElementChild?.replaceChildren(user?.name || user?.id || "");
}

/** @param {string} why */
function stop(why, sentence = `Cannot join this room: ${why}.`) {
  client.close();
  byId("problem").textContent = sentence;
  byId("problem").hidden = false;
  for (const id of ["transports", "colors", "text", "send"]) byId(id).toggleAttribute("disabled", true);
}

/** @param {Batch} batch */
function showBatch({ room: from, events, history, gap, skipped }) {
  if (from !== room || otherChat) return;
  if (gap) log.addGap();
  for (const event of events) showEvent(event, !history && client.now() - event.at < FRESH_MS);
  if (skipped) log.addSkipped(skipped);
}

/** @param {RoomEvent} event @param {boolean} fresh */
function showEvent(event, fresh) {
  if (event.kind === "chat") {
    const mine = event.user === client.user?.id;
    log.addLine(event, mine);
    if (fresh && !timing) danmaku.launch({ ...event, color: event.data?.color, mode: event.data?.mode, mine });
  } else if (event.kind === "notice") {
    log.addNotice(event);
    if (event.data?.modes) showModes(event.data.modes);
  } else if (event.kind === "decision") {
    log.decide(event.target, event.status);
  } else if (event.kind === "clear") {
    for (const shown of document.querySelectorAll("[data-user]")) shown.remove();
  } else if (event.kind === "delete") {
    const [field, value] = event.target ? ["id", event.target] : ["user", event.user ?? ""];
    for (const shown of document.querySelectorAll(`[data-${field}="${CSS.escape(value)}"]`)) shown.remove();
  }
}

/** The box stays usable, since only the node knows whom a mode exempts. @param {Record<string, any>} modes */
function showModes({ closed, privileged_only, signed_in_only, no_newcomers, slow }) {
  const limits = [
    closed && "Chat is closed",
    privileged_only && "Hosts, moderators and VIPs only",
    signed_in_only && "Signed-in viewers only",
    no_newcomers && "No newcomers for now",
    slow && `Slow mode: one line every ${Number(slow)} s`,
  ];
  input.placeholder = limits.find(Boolean) ?? "Say something…";
}

/** @param {string} text */
async function say(text) {
  const row = log.addLine({ user: client.user?.id ?? "", name: client.user?.name ?? "You", text }, true);
  row.classList.add("pending");
  log.showLatest();
  try {
    const receipt = await client.send(room, text, { color: chosen("colors"), ...timing?.() });
    if (receipt.status === "accepted") return log.confirm(row, receipt);
    if (receipt.status === "held") return log.hold(row, receipt.id);
    const timedOut = receipt.reason === "banned" && receipt.retry_after;
    const known = timedOut ? "you are timed out" : EXPLANATIONS.get(receipt.reason);
    const why = known ?? receipt.message ?? receipt.reason.replaceAll("_", " ");
    const retry = receipt.retry_after ? ` Try again in ${Math.ceil(receipt.retry_after)} s.` : "";
    log.explain(row, "rejected", `Not sent: ${why}.${retry}`);
    if (retry) input.value ||= text;
  } catch (error) {
    log.explain(row, "rejected", `Not confirmed: ${/** @type {HubbubError} */ (error).message}.`);
  }
}
