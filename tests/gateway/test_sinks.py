"""One frame to many sockets."""

import socket
from contextlib import ExitStack

import trio

from hubbub.rooms.sinks import write_to_each
from hubbub.tasks import Tasks
from hubbub.transports.connection import Connection, Patience

FRAMES = [bytes([number]) * size for number, size in enumerate([10, 1_000_000, 10, 500_000, 10])]


async def read(far, size):
    received = bytearray()
    while len(received) < size:
        await trio.lowlevel.wait_readable(far)
        received += far.recv(size)
    return received


async def test_full_and_closed_sockets_cost_their_neighbours_nothing():
    tasks, whole = Tasks(), b"".join(FRAMES)
    with ExitStack() as stack:
        pairs = [[stack.enter_context(end) for end in socket.socketpair()] for _ in range(4)]
        for near, _ in pairs:
            near.setblocking(False)
        connections = [Connection(near, tasks, Patience(len(whole), 60)) for near, _ in pairs]
        pairs[0][1].close()
        pairs[2][1].close()
        async with tasks.open():
            for frame in FRAMES:
                write_to_each(connections, frame)
            assert [connection.broken for connection in connections] == [True, False, True, False]
            for index in (1, 3):
                assert await read(pairs[index][1], len(whole)) == whole
                await connections[index].drained(down_to=0)
                assert connections[index].send_now == pairs[index][0].send
