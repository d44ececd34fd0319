// npm's `ws`. Sends each text, and prints what came back once the last one has.
import WebSocket from "ws";

const [url, room, options, ...texts] = process.argv.slice(2);
const socket = new WebSocket(url, { perMessageDeflate: { threshold: 0, ...JSON.parse(options) } });
const heard = [];
let inflated = 0;
let connection;

socket.on("upgrade", (response) => (connection = response.socket));
socket.on("message", (message) => {
  const frame = JSON.parse(message);
  inflated += message.length;
  if (frame.type !== "batch") return;
  heard.push(...frame.events.map((event) => event.text));
  if (heard.length < texts.length) socket.send(JSON.stringify({ op: "send", room, text: texts[heard.length] }));
  else socket.close(1000);
});
socket.on("close", (code) => console.log(JSON.stringify({ code, heard, share: connection.bytesRead / inflated })));
