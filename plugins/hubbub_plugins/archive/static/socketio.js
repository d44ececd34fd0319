// Lets the adapters use a socket.io-client socket in place of the browser client.

/** @import { Batch, Chat } from "./comments.js" */

const PATIENCE_MS = 30_000;

/**
 * @param {any} socket Not yet connected, or the `hello` that says who the viewer is has been missed.
 * @returns {Chat}
 */
export function socketChat(socket) {
  /** Each room's last cursor, once it has one. @type {Map<string, string | undefined>} */
  const cursors = new Map();
  let clockError = 0;

  /** @type {Chat} */
  const chat = {
    user: null,
    now: () => Date.now() + clockError,
    on(type, listener) {
      socket.on(type, listener);
      return () => socket.off(type, listener);
    },
    join(room) {
      if (cursors.has(room)) return;
      cursors.set(room, undefined);
      if (socket.connected) socket.emit("join", { room });
    },
    async send(room, text, data) {
      // Unlike randomUUID, this works on plain-http pages.
      const ref = crypto.getRandomValues(new Uint32Array(4)).join("-");
      const answer = await socket.timeout(PATIENCE_MS).emitWithAck("send", { room, ref, text, data });
      if (answer.type === "error") throw new Error(answer.message);
      return answer;
    },
  };

  socket.on("connect", () => {
    for (const [room, cursor] of cursors) if (!(socket.recovered && cursor)) socket.emit("join", { room, cursor });
  });
  socket.on("hello", (/** @type {{user: string, now: number}} */ { user, now }) => {
    chat.user = { id: user };
    clockError = now - Date.now();
  });
  socket.on("batch", (/** @type {Batch & {cursor: string}} */ { room, cursor }) => {
    if (cursors.has(room)) cursors.set(room, cursor);
  });
  return chat;
}
