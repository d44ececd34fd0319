// Bun's own topics. A socket listens to the room in its URL, if any, and may speak in any room.
Bun.serve({
  hostname: "127.0.0.1",
  port: process.env.PORT,
  fetch: (request, bun) =>
    bun.upgrade(request, { data: { room: new URL(request.url).searchParams.get("room") } })
      ? undefined
      : new Response(null, { status: 400 }),
  websocket: {
    open: (peer) => peer.data.room && peer.subscribe(peer.data.room),
    message: (peer, line) => peer.publish(JSON.parse(line).room, line),
  },
});
