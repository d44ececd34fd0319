"""The ways in for viewers, which the door and the Quart app share."""

from ..live.hub import Hub
from .doorbell import Doorbell
from .gate import Gate
from .poll import Polls
from .websocket import WebSockets


class Transports:
    def __init__(self, hub: Hub) -> None:
        self.gate = Gate(hub)
        self.doorbell = Doorbell()
        self.websockets = WebSockets(hub, self.gate, self.doorbell)
        self.polls = Polls(hub, self.gate, self.doorbell)
