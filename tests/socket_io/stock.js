// The stock npm client. Takes orders on stdin and reports what happens on stdout, as JSON lines.
import { createInterface } from "node:readline";
import { io } from "socket.io-client";

const [url, options] = process.argv.slice(2);
const socket = io(url, { reconnectionDelay: 50, reconnectionDelayMax: 200, ...JSON.parse(options) });
const report = (name, body) => console.log(JSON.stringify([name, body]));

socket.onAny(report);
socket.on("connect", () => report("connect", { recovered: Boolean(socket.recovered) }));
socket.on("connect_error", (error) => error.data && report("connect_error", { ...error.data, active: socket.active }));
socket.on("disconnect", (reason) => report("disconnect", { reason, active: socket.active }));
socket.io.on("open", () => socket.io.engine.on("upgrade", () => report("upgrade", {})));

for await (const line of createInterface({ input: process.stdin })) {
  const [name, body] = JSON.parse(line);
  if (name === "auth") socket.auth = body;
  else if (name === "cut") socket.io.engine.close();
  else socket.emit(name, body, (answer) => report("ack", answer));
}
process.exit();
