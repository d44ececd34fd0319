"""A node with its archive on, and ways to fill and read it."""

import os
import subprocess
from unittest import mock

import httpx
from click.testing import CliRunner

from hubbub_plugins.archive.cli.commands import danmaku
from tests.harness import API_KEY, Node, children_of, wait_until


def chat(text, user="ana", **data):
    return {"kind": "chat", "user": user, "text": text} | ({"data": data} if data else {})


def line(text, at=0, user="ana", **data):
    return chat(text, user, **data) | {"id": os.urandom(8).hex(), "at": at, "name": user.title()}


class ArchivingNode(Node):
    def __init__(self, folder, **settings):
        super().__init__(folder, **{"rooms__archive": True, "auth__guest_rooms": ["room-*"]} | settings)
        self.anyone = httpx.Client(base_url=self.url, timeout=30)

    def consumer(self):
        """The id of the archive's background process."""

        def is_consumer(pid):
            listing = subprocess.run(["ps", "-ww", "-o", "args=", "-p", str(pid)], capture_output=True)
            return listing.stdout.endswith(b" archive\n")

        return wait_until(lambda: next(filter(is_consumer, children_of(self.process.pid)), None))

    def post(self, room, *events):
        return self.api.post(f"/v1/rooms/{room}/events", json=events).raise_for_status().json()["ids"]

    def send(self, room, text, data=None, user="ana"):
        command = {"op": "send", "room": room, "text": text, "data": data}
        return self.anyone.post("/v1/send", params={"token": self.token(user)}, json=command).json()

    def add(self, room, *lines):
        return self.api.post(f"/v1/archive/{room}", json={"events": lines}).raise_for_status().json()

    def page(self, room, **query):
        return self.api.get(f"/v1/archive/{room}", params=query).raise_for_status().json()

    def archived(self, room, **query):
        events, query = [], {"limit": 5000} | query
        while True:
            page = self.page(room, **query)
            events += page["events"]
            if not page["next"]:
                return events
            query["after"] = page["next"]

    def texts(self, room, **query):
        return [event["text"] for event in self.archived(room, **query)]

    def wait_for(self, room, *texts):
        wait_until(lambda: self.texts(room) == list(texts))

    def danmaku(self, *arguments, fails=False, **options):
        """The command, in this process."""
        env = {"HUBBUB_URL": self.url, "HUBBUB_AUTH__API_KEY": API_KEY}
        with mock.patch("gc.collect"):  # slow, with all that pytest holds
            result = CliRunner().invoke(
                danmaku, list(map(str, arguments)), env=env, catch_exceptions=False, **options
            )
        assert bool(result.exit_code) == fails, result.output
        return result
