"""The way up for streaming and polling viewers."""

import quart

from hubbub_protocols.commands import Refresh, Send, parse_command
from hubbub_protocols.errors import Refusal

from ..live.hub import Hub
from .gate import Gate
from .http import accepted_codec, asking_of, body_codec, respond


class Sends:
    def __init__(self, hub: Hub, gate: Gate) -> None:
        self._hub = hub
        self._gate = gate

    async def view(self) -> quart.Response:
        asking, identities = asking_of(quart.request), self._hub.identities
        if asking.token is None and asking.session is None:
            raise Refusal("token_required", "this needs `session=` or a token")
        address = (arrival := self._gate.arrival_of(asking)).address
        identity, *_ = await identities.identify(arrival)
        await self._gate.charge_to(identity, address)
        frame: object
        match command := parse_command(await quart.request.get_data(), body_codec()):
            case Send():
                [frame] = await self._hub.ingress.send(identity, address, [command])
            case Refresh(token):
                frame = identities.hello(await identities.refresh(identity, token, address))
            case _:
                raise Refusal(
                    "bad_command", "over HTTP, join and leave by reopening with other `room=` values"
                )
        codec = accepted_codec(asking)
        return respond(codec.encode(frame), codec)
