"""The stock npm client, and Engine.IO by hand."""

import itertools
import json
import queue
import subprocess
import threading
from pathlib import Path

import httpx
import pytest

from tests.harness import ROOT, Process, require
from tests.viewers import PATIENCE, Raw, masked, texts_of, upgrade

QUERY = "/socket.io/?EIO=4&transport="


class Stock(Process):
    def __init__(self, folder, url, token=None, **options):
        if not (ROOT / "node_modules/socket.io-client").exists():
            pytest.skip("socket.io-client is not installed: npm ci")
        options["auth"] = {"token": token}
        self.command = [require("node"), Path(__file__).with_name("stock.js"), url, json.dumps(options)]
        self.texts = []
        self.names = []
        self._reports = queue.Queue()

    def start(self):
        self.process = subprocess.Popen(
            self.command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
        )
        lines = open(self.process.stdout.fileno(), "rb", closefd=False)  # noqa: SIM115
        threading.Thread(
            target=lambda: [self._reports.put(json.loads(line)) for line in lines], daemon=True
        ).start()
        return self

    def order(self, name, body=None):
        self.process.stdin.write(json.dumps([name, body]).encode() + b"\n")

    def next(self, wanted):
        while True:
            name, body = self._reports.get(timeout=PATIENCE)
            self.names.append(name)
            if name == "batch":
                self.texts += texts_of(body)
            if name == wanted:
                return body

    def call(self, name, **fields):
        self.order(name, fields)
        return self.next("ack")

    def read_until(self, text):
        while text not in self.texts:
            self.next("batch")
        return self.texts


class Poller:
    """Each request goes to the next of the nodes."""

    def __init__(self, *nodes):
        self._urls = itertools.cycle(node.url for node in nodes)
        self._http = httpx.Client(timeout=PATIENCE, verify=False)
        self.sid = json.loads(self._http.get(f"{next(self._urls)}{QUERY}polling").text[1:])["sid"]

    def request(self, method, body=None, **headers):
        url = f"{next(self._urls)}{QUERY}polling&sid={self.sid}"
        return self._http.request(method, url, content=body, headers=headers)

    def post(self, *packets):
        assert self.request("POST", "\x1e".join(packets)).text == "ok"

    def poll(self, **headers):
        return self.request("GET", **headers).raise_for_status().text.split("\x1e")

    def join(self, room):
        self.post("40", f'421["join",{json.dumps({"room": room})}]')
        packets = []
        while not any(packet.startswith("431") for packet in packets):
            packets += self.poll()
        return packets


class Socket(Raw):
    def __init__(self, node, sid="", first=b"", **options):
        super().__init__(node.port, first, **options)
        if first:
            self.response()
        self.send(upgrade(f"{QUERY}websocket&sid={sid}"))
        assert self.head()[0] == 101

    def say(self, *packets):
        for packet in packets:
            self.send(masked(packet, 0x82) if isinstance(packet, bytes) else masked(packet.encode()))

    def packet(self):
        """None for the close."""
        opcode, payload = self.message()
        return None if opcode == 0x8 else payload.decode()

    def until(self, start):
        while not (packet := self.packet()).startswith(start):
            pass
        return packet

    def rest(self):
        return list(iter(self.packet, None))

    def connect(self, **auth):
        """The CONNECT's fields."""
        self.say("40" + json.dumps(auth))
        return json.loads(self.until("40")[2:])

    def event(self, name):
        """Its arguments."""
        return json.loads(self.until(f'42["{name}"')[2:])[1:]

    def call(self, name, *arguments):
        self.say("429" + json.dumps([name, *arguments]))
        return json.loads(self.until("439")[3:])[0]


def texts_in(packets):
    return texts_of(*(json.loads(packet[2:])[1] for packet in packets if packet.startswith('42["batch"')))
