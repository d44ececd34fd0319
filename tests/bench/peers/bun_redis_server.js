// Bun with its own Redis client. A line is logged and published in one round trip, and comes back by subscription.
import { RedisClient, randomUUIDv7 } from "bun";
import { identify } from "./tokens.cjs";

const commands = new RedisClient(process.env.REDIS_URL);
const channels = new RedisClient(process.env.REDIS_URL);
const logLine = await commands.send("SCRIPT", [
  "LOAD",
  `local entry = redis.call("XADD", KEYS[1], "MAXLEN", "~", 10000, "*", "line", ARGV[1])
   redis.call("PUBLISH", KEYS[1], ARGV[1])
   return entry`,
]);
const subscriptions = new Map();

function follow(room) {
  if (!subscriptions.has(room)) subscriptions.set(room, channels.subscribe(room, (line) => bun.publish(room, line)));
  return subscriptions.get(room);
}

const bun = Bun.serve({
  hostname: "127.0.0.1",
  port: process.env.PORT,
  async fetch(request) {
    const { searchParams } = new URL(request.url);
    const data = { user: identify(searchParams.get("token")), room: searchParams.get("room") };
    if (!data.user) return new Response(null, { status: 401 });
    if (data.room) await follow(data.room);
    return bun.upgrade(request, { data }) ? undefined : new Response(null, { status: 400 });
  },
  websocket: {
    open: (peer) => peer.data.room && peer.subscribe(peer.data.room),
    async message(peer, message) {
      const { room, ref, text } = JSON.parse(message);
      const line = { id: randomUUIDv7("base64url"), user: peer.data.user, text, at: Date.now() };
      await commands.send("EVALSHA", [logLine, "1", room, JSON.stringify(line)]);
      peer.send(JSON.stringify({ ref, status: "accepted", id: line.id }));
    },
  },
});
