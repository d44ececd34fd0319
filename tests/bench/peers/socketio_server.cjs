// Socket.IO with its default adapter, which keeps rooms in memory.
const { createServer } = require("node:http");
const { Server } = require("socket.io");

const web = createServer({ keepAliveTimeout: 75_000 });
const chat = new Server(web, { pingInterval: 600_000 }); // no heartbeat falls within a run

chat.on("connection", (peer) => {
  const { room } = peer.handshake.auth;
  if (room) peer.join(room);
  peer.on("send", (line, acknowledge) => {
    chat.to(line.room).emit("line", line);
    acknowledge({ ref: line.ref, status: "accepted" });
  });
});
web.listen({ host: "127.0.0.1", port: Number(process.env.PORT), backlog: 2048 });
