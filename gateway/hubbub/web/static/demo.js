import "../hubbub-chat.js";
import { connect } from "../hubbub.js";
import { Danmaku } from "./danmaku.js";

/** @import { Batch, Line, Transport } from "../hubbub.js" */
/** @import { HubbubChat } from "../hubbub-chat.js" */

// A line older than this is catching up, and belongs in the chat pane only.
const FRESH_MS = 5000;

const TRANSPORT_NAMES = { websocket: "WebSocket", stream: "Streaming", poll: "Polling" };
const STATE_NAMES = { connecting: "Connecting…", open: "Live", reconnecting: "Reconnecting…", closed: "Offline" };

const byId = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));
const radios = (/** @type {string} */ id) => [...byId(id).querySelectorAll("input")];
const chosen = (/** @type {string} */ id) => radios(id).find((radio) => radio.checked)?.value;
const chosenTransport = () => /** @type {Transport | "auto"} */ (chosen("transports"));

const query = new URLSearchParams(location.search);
const room = query.get("room") || "lobby";
const tokenInAddress = () => new URLSearchParams(location.hash.slice(1)).get("token")?.trim() || undefined;
const token = tokenInAddress();
const chat = /** @type {HubbubChat} */ (byId("chat"));
const danmaku = new Danmaku(byId("bullets"));
/** Set once a plugin times the bullets: what it adds to the data of a line that is sent. @type {(() => object) | null} */
let timing = null;
/** While a plugin shows some other chat than the room's live one, what the header says of it. */
let otherChat = "";
let joined = false;

document.title = `${room} · Hubbub`;
chat.lang = query.get("lang") || navigator.language;
for (const swatch of radios("colors")) swatch.style.backgroundColor = swatch.value;
for (const radio of radios("transports")) if (radio.value === query.get("transport")) radio.checked = true;

const client = connect({ token, transport: chosenTransport() });
client.on("status", showStatus);
client.on("batch", showBullets);
client.on("error", (error) => {
  if (error.room === room) client.close();
});
chat.client = client;
chat.lineData = () => ({ color: chosen("colors"), ...timing?.() });
chat.renderCustom = (/** @type {Line} */ { name, data }) => (name === "gift" ? `🎁 ${Object.values(data ?? {}).join(" · ")}` : null);
// Plugins' panels have the token too, so the whole page starts again.
addEventListener("hashchange", () => tokenInAddress() === token || location.reload());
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

function join() {
  joined = true;
  showStatus();
  if (otherChat) client.join(room);
  else chat.setAttribute("room", room);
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
    showStatus();
    chat.showOnly([]);
    return chat.showOnly.bind(chat);
  };
  const page = { client, room, token, stage: byId("stage"), addPanel, takeBullets, takeChat };
  /** @type {string[]} */
  const paths = await (await fetch("static/plugins.json")).json();
  await Promise.all(paths.map((path) => import(`..${path}`).then((plugin) => void plugin.default(page)).catch(reportError)));
}

function showStatus() {
  if (!joined) return;
  const { state, transport } = client;
  Object.assign(byId("status").dataset, { state, transport: transport ?? "" });
  byId("status").textContent = otherChat || STATE_NAMES[state] + (transport ? ` · ${TRANSPORT_NAMES[transport]}` : "");
  byId("transports").toggleAttribute("disabled", state === "closed");
}

/** @param {Batch} batch */
function showBullets({ room: from, events, history }) {
  if (from !== room || otherChat) return;
  for (const event of events) {
    if (event.kind === "chat" && !timing && !history && client.now() - event.at < FRESH_MS) {
      const [mine, muted] = [event.user === client.user?.id, chat.store?.getSnapshot().muted.includes(event.user)];
      if (!muted) danmaku.launch({ ...event, color: event.data?.color, mode: event.data?.mode, mine });
    } else if (event.kind === "delete") {
      const [field, value] = event.target ? ["id", event.target] : ["user", event.user ?? ""];
      for (const shown of document.querySelectorAll(`[data-${field}="${CSS.escape(value)}"]`)) shown.remove();
    } else if (event.kind === "clear") byId("bullets").replaceChildren();
  }
}
