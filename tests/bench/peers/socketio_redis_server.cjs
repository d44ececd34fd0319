// Socket.IO with the Redis Streams adapter, which logs each line, and with recovery from that log.
const { createServer } = require("node:http");
const { createAdapter } = require("@socket.io/redis-streams-adapter");
const Redis = require("ioredis");
const { Server } = require("socket.io");
const { identify } = require("./tokens.cjs");

const web = createServer();
const chat = new Server(web, {
  adapter: createAdapter(new Redis(process.env.REDIS_URL)),
  connectionStateRecovery: {},
  pingInterval: 600_000, // no heartbeat falls within a run
});

chat.use((peer, next) => {
  peer.data.user = identify(peer.handshake.auth.token);
  next(peer.data.user ? undefined : new Error("bad_token"));
});
chat.on("connection", (peer) => {
  if (peer.handshake.auth.room) peer.join(peer.handshake.auth.room);
  peer.on("send", (line, acknowledge) => {
    chat.to(line.room).emit("line", { user: peer.data.user, text: line.text, at: Date.now() });
    acknowledge({ ref: line.ref, status: "accepted" });
  });
});
web.listen({ host: "127.0.0.1", port: Number(process.env.PORT), backlog: 2048 });
