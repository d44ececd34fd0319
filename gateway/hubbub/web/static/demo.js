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
  ["blocked_word", "it has a blocked word"],
  ["forbidden", "you may not write in this room"],
  ["rate_limited", "you are sending too fast"],
  ["read_only", "chat is read-only for now"],
  ["slow_mode", "slow mode is on"],
  ["too_long", "it is too long"],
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

document.title = `${room} · Hubbub`;
byId("room").textContent = room;
for (const swatch of radios("colors")) swatch.style.backgroundColor = swatch.value;
for (const radio of radios("transports")) if (radio.value === query.get("transport")) radio.checked = true;

const client = connect({ token, transport: chosenTransport() });
client.on("status", showStatus);
client.on("batch", showBatch);
client.on("presence", ({ viewers }) => (byId("audience").textContent = `${viewers.toLocaleString()} watching`));
client.on("error", (error) => {
  if (error.room !== undefined || client.state === "closed") stop(error.message);
});
try {
  client.join(room);
} catch (error) {
  stop(/** @type {Error} */ (error).message);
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

function showStatus() {
  const { state, transport, user } = client;
  Object.assign(byId("status").dataset, { state, transport: transport ?? "" });
  byId("status").textContent = STATE_NAMES[state] + (transport ? ` · ${TRANSPORT_NAMES[transport]}` : "");
  byId("viewer").hidden = !user;
  byId("viewer").lastElementChild?.replaceChildren(user?.name || user?.id || "");
}

/** @param {string} why */
function stop(why) {
  client.close();
  byId("problem").textContent = `Cannot join this room: ${why}.`;
  byId("problem").hidden = false;
  for (const id of ["transports", "colors", "text", "send"]) byId(id).toggleAttribute("disabled", true);
}

/** @param {Batch} batch */
function showBatch({ events, history, gap, skipped }) {
  if (gap) log.addGap();
  for (const event of events) showEvent(event, !history && client.now() - event.at < FRESH_MS);
  if (skipped) log.addSkipped(skipped);
}

/** @param {RoomEvent} event @param {boolean} fresh */
function showEvent(event, fresh) {
  if (event.kind === "chat") {
    const mine = event.user === client.user?.id;
    log.addLine(event, mine);
    if (fresh) danmaku.launch({ ...event, color: event.data?.color, mine });
  } else if (event.kind === "notice") {
    log.addNotice(event);
  } else if (event.kind === "delete") {
    const [field, value] = event.target ? ["id", event.target] : ["user", event.user ?? ""];
    for (const shown of document.querySelectorAll(`[data-${field}="${CSS.escape(value)}"]`)) shown.remove();
  }
}

/** @param {string} text */
async function say(text) {
  const row = log.addLine({ user: client.user?.id ?? "", name: client.user?.name ?? "You", text }, true);
  row.classList.add("pending");
  log.showLatest();
  try {
    const receipt = await client.send(room, text, { color: chosen("colors") });
    if (receipt.status === "accepted") return log.confirm(row, receipt);
    if (receipt.status === "held") return log.explain(row, "held", "Waiting for a moderator");
    const why = EXPLANATIONS.get(receipt.reason) ?? receipt.message ?? receipt.reason.replaceAll("_", " ");
    const retry = receipt.retry_after ? ` Try again in ${Math.ceil(receipt.retry_after)} s.` : "";
    log.explain(row, "rejected", `Not sent: ${why}.${retry}`);
    if (retry) input.value ||= text;
  } catch (error) {
    log.explain(row, "rejected", `Not confirmed: ${/** @type {HubbubError} */ (error).message}.`);
  }
}
