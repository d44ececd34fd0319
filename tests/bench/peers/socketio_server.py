"""python-socketio as it is deployed on several nodes: each line is also published through Redis."""

import os

import socketio
import uvicorn

chat = socketio.AsyncServer(
    async_mode="asgi",
    # With the default pool of 100, it drops lines under a burst.
    client_manager=socketio.AsyncRedisManager(
        os.environ["REDIS_URL"], redis_options={"max_connections": 5000}
    ),
    ping_interval=600,  # no heartbeat falls within a run
)


@chat.on("connect")
async def seat(peer, environ, auth):
    if room := (auth or {}).get("room"):
        await chat.enter_room(peer, room)


@chat.on("send")
async def relay(peer, line):
    await chat.emit("line", line, to=line["room"])
    return {"ref": line["ref"], "status": "accepted"}


if __name__ == "__main__":
    port = int(os.environ["PORT"])
    uvicorn.run(socketio.ASGIApp(chat), port=port, log_level="warning", ws_ping_interval=None)
