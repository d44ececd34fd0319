"""Thousands of viewers, each no more than a socket."""

import json
import resource

import trio

from tests.viewers import upgrade


class Crowd:
    def __init__(self):
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        self.streams = []
        self.refusals = []

    async def arrive(self, port, count, path="/v1/ws?room=show", persist=True):
        """Each one comes back when a refusal says to, if it is to `persist`."""

        async def join():
            while True:
                stream = await trio.open_tcp_stream("127.0.0.1", port)
                await stream.send_all(upgrade(path))
                if (answer := await stream.receive_some()).startswith(b"HTTP/1.1 101"):
                    self.streams.append(stream)
                    return
                await stream.aclose()
                self.refusals.append(refusal := json.loads(answer.partition(b"\r\n\r\n")[2]))
                if not persist:
                    return
                await trio.sleep(refusal["retry_after"])

        async with trio.open_nursery() as nursery:
            for _ in range(count):
                nursery.start_soon(join)

    def leave(self):
        while self.streams:
            self.streams.pop().socket.close()
