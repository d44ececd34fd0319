"""Turns tokens and session strings into identities, and identities into session strings.

A session string of format 1 is the MessagePack array `[1, identity, when it was made]`, signed.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import msgspec

from hubbub_protocols.errors import Refusal
from hubbub_protocols.frames import Hello
from hubbub_protocols.signing import BadSignature, Signer

from ..api.identity import Credentials, Identity
from ..cluster.proxies import UntrustedProxies, is_loopback
from ..host.guard import Guard
from ..host.policies import authenticate
from ..live import Live, Loaded
from .grants import read_grant
from .revocations import Revocations

FORMAT = 1
GUESTS_ARE_LOCAL = (
    'this needs a token: until auth.guest_rooms is set, such as to ["lobby"], '
    "guests are served only on the node's own machine, and not through a proxy or from another site's page"
)
LATEST_EXPIRY = 1e11
_decode = msgspec.msgpack.Decoder(tuple[int, Identity, float]).decode


@dataclass(slots=True)
class Arrival:
    """Where a request is from, and what it shows to say who asks."""

    address: str
    local: bool = False
    """It is true of a request from the node's own machine, and not through a proxy."""
    token: str | None = field(default=None, repr=False)
    session: str | None = field(default=None, repr=False)
    origin: str = ""
    """This is whom `address` claims to speak for. It is not believed."""


class Identities:
    def __init__(
        self,
        live: Live,
        authenticators: Sequence[Guard],
        revocations: Revocations,
        node_id: str,
        proxies: UntrustedProxies,
    ) -> None:
        self._revocations = revocations
        self._proxies = proxies
        self._loaded = dict(zip(live.started.config.auth.providers, authenticators, strict=True))
        self._node_id = node_id
        live.follow(self._configure)

    def _configure(self, now: Loaded) -> None:
        self._config, self._secret = now.config, now.keys.secret
        self._signer = Signer(self._secret, "session", mac_bytes=16, extra=now.secrets[1:])
        self._authenticators = [self._loaded[name] for name in now.config.auth.providers]

    def is_outgoing(self, session: str) -> bool:
        return self._signer.is_outgoing(session)

    async def from_token(self, arrival: Arrival) -> Identity:
        """Returns the token's identity, or a new guest if there is no token."""
        identity = await self._authenticate(arrival)
        await self._revocations.check(identity)
        return identity

    async def from_grant(self, grant: str, plugin: str, room: str) -> Identity:
        """A grant has an end of its own, but is revoked with the token that it was made for."""
        identity = read_grant(self._secret, plugin, room, grant, self._config.auth.extra_secret_values)
        if not self._is_alive(identity):
            raise Refusal("grant_expired", "the grant has expired; ask for another with a token", status=401)
        await self._revocations.check(identity)
        return identity

    async def _authenticate(self, arrival: Arrival) -> Identity:
        identity = await authenticate(self._authenticators, Credentials(arrival.token, arrival.address))
        if identity.expires_at <= time.time():
            raise Refusal("token_expired", "the token has expired")
        self._check_welcome(identity, arrival)
        if arrival.origin:
            self._proxies.note_user(arrival.address, arrival.origin, identity.user)
        return identity

    def _check_welcome(self, identity: Identity, arrival: Arrival) -> None:
        if identity.guest and self._config.auth.guest_rooms is None and not arrival.local:
            raise Refusal("token_required", GUESTS_ARE_LOCAL)
        if identity.rooms is None and "host" in identity.roles:
            raise Refusal(
                "bad_token",
                'a token with the role `host` needs `rooms`: the host\'s own, or ["*"] for every room',
            )

    def _is_alive(self, kept: Identity) -> bool:
        """A session ends with its token, and when the authenticator that vouched for it is taken away."""
        providers = self._config.auth.providers
        if kept.provider:
            return kept.provider in providers and kept.expires_at > time.time()
        # Release 0.1 named none, and took an `exp` in milliseconds at its word.
        return ("guest" in providers or not kept.guest) and time.time() < kept.expires_at < LATEST_EXPIRY

    def still_welcome(self, identity: Identity, address: str) -> Identity | None:
        """Gives what the settings in force leave of a connected viewer's identity."""
        auth = self._config.auth
        if identity.provider and identity.provider not in auth.providers:
            return None
        if not identity.guest:
            return identity
        if auth.guest_rooms is None and not is_loopback(address):
            return None
        return replace(identity, rooms=tuple(auth.guest_patterns))

    async def identify(self, arrival: Arrival) -> tuple[Identity, bool, float]:
        """Returns who asks, whether the session still says so, and since when. A token outranks it."""
        if arrival.session is None:
            return await self.from_token(arrival), False, self._revocations.now()
        kept, opened_at = self._read(arrival.session)
        alive = self._is_alive(kept)
        if arrival.token is not None:
            identity = await self._authenticate(arrival)
            opened_at = opened_at if identity.user == kept.user else self._revocations.now()
            await self._revocations.check(identity, opened_at)
            return identity, alive and identity == kept, opened_at
        if not alive:
            raise Refusal("session_expired", "the session has expired; come back with a token")
        self._check_welcome(kept, arrival)
        await self._revocations.check(kept, opened_at)
        return kept, True, opened_at

    async def recover(self, arrival: Arrival, session: str) -> tuple[Identity, float]:
        """Returns who takes up an old session, and since when. All but guests need that user's token."""
        kept, opened_at = self._read(session)
        identity, *_ = await self.identify(replace(arrival, session=session))
        if identity.user != kept.user or (arrival.token is None and not kept.guest):
            raise Refusal("bad_session", "the session is another user's")
        return identity, opened_at

    async def admits_guests(self, room: str) -> bool:
        """Says whether guests may enter the room from anywhere."""
        try:
            return (await self.from_token(Arrival(""))).may_enter(room)
        except Refusal:
            return False

    async def refresh(self, identity: Identity, token: str, address: str) -> Identity:
        renewed = await self.from_token(Arrival(address, token=token))
        if renewed.user != identity.user:
            raise Refusal("forbidden", "a refresh cannot change the user")
        return renewed

    def hello(self, identity: Identity) -> Hello:
        now = time.time()
        return Hello(
            session=self._signer.sign(msgspec.msgpack.encode((FORMAT, identity, now))),
            user=identity.user,
            name=identity.name,
            node=self._node_id,
            now=int(now * 1000),
            expires_in=round(identity.expires_at - now, 3),
            heartbeat=self._config.server.heartbeat,
        )

    def _read(self, session: str) -> tuple[Identity, float]:
        try:
            version, identity, opened_at = _decode(self._signer.verify(session))
        except (BadSignature, msgspec.DecodeError):
            raise Refusal("bad_session", "the session is damaged or was not issued here") from None
        if version != FORMAT:
            raise Refusal("bad_session", "the session comes from a newer release")
        # Closing a room to guests must also shut out those who already have a session.
        if identity.guest:
            identity = replace(identity, rooms=tuple(self._config.auth.guest_patterns))
        return identity, opened_at
