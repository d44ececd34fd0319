"""The way up for streaming and polling viewers."""

from dataclasses import dataclass

import quart

from hubbub_protocols.commands import Refresh, RoomCommand, Send
from hubbub_protocols.errors import Refusal

from ..intake.dispatch import Dispatch
from ..intake.ingress import Ingress
from ..sessions.identities import Identities
from .gate import Gate
from .http import accepted_codec, asking_of, body_codec, respond


@dataclass(eq=False)
class Sends:
    _gate: Gate
    _identities: Identities
    _ingress: Ingress
    _dispatch: Dispatch

    async def view(self) -> quart.Response:
        asking, identities = asking_of(quart.request), self._identities
        if asking.token is None and asking.session is None:
            raise Refusal("token_required", "this needs `session=` or a token")
        address = (arrival := self._gate.arrival_of(asking)).address
        identity, *_ = await identities.identify(arrival)
        await self._gate.charge_to(identity, address)
        frame: object
        match command := self._dispatch.parser.parse(await quart.request.get_data(), body_codec()):
            case Send():
                bucket = self._gate.bucket_in(asking, command.room)
                [frame] = await self._ingress.send(identity, address, [command], bucket)
            case RoomCommand():
                frame = self._dispatch.receipt(command, await self._dispatch.run(identity, address, command))
            case Refresh(token):
                frame = identities.hello(await identities.refresh(identity, token, address))
            case _:
                raise Refusal(
                    "bad_command", "over HTTP, join and leave by reopening with other `room=` values"
                )
        codec = accepted_codec(asking)
        return respond(codec.encode(frame), codec)
