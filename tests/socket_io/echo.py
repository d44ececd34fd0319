"""A node with the echo applications that the protocols' official test suites expect.

    python -m tests.socket_io.echo serve --bind localhost:3000

Everything below the applications is the production code.

The suites are in `docs/` of the `socketio/socket.io` repository. Run `npm install && npm test` in each.
"""

import secrets

import msgspec

from hubbub import Followed
from hubbub.app import serving
from hubbub.cli import main
from hubbub.transports.engineio.links import Upgraded
from hubbub.transports.engineio.owner import Engine
from hubbub.transports.socketio.peer import Peer
from hubbub_protocols.engineio import MAX_PAYLOAD, Timing
from hubbub_protocols.socketio import Connection, Kind, Packet

TIMING = Timing(interval=0.3, timeout=0.2)


async def echo_messages(link, handed):
    try:
        while True:
            link.send(await link.receive())
    except Upgraded:
        return b""


async def echo_events(link, handed):
    connection = msgspec.msgpack.decode(handed, type=Connection) if handed else Connection(MAX_PAYLOAD)
    peer = Peer(link, connection, ("/", "/custom"), Followed(connection.max_bytes), patience=1)
    try:
        while True:
            match (await peer.receive())[0]:
                case Packet(Kind.CONNECT, auth, namespace):
                    peer.send(Packet(Kind.CONNECT, {"sid": secrets.token_urlsafe()}, namespace))
                    peer.send(Packet(Kind.EVENT, ["auth", auth or {}], namespace))
                case Packet(Kind.EVENT, ["message", *arguments], namespace):
                    peer.send(Packet(Kind.EVENT, ["message-back", *arguments], namespace))
                case Packet(Kind.EVENT, ["message-with-ack", *arguments], namespace, ack):
                    peer.send(Packet(Kind.ACK, arguments, namespace, ack))
    except Upgraded:
        return msgspec.msgpack.encode(connection)


def list_engines(*_):
    return [Engine("/engine.io/", echo_messages, TIMING), Engine("/socket.io/", echo_events, TIMING)]


if __name__ == "__main__":
    serving.list_engines = list_engines
    main()
