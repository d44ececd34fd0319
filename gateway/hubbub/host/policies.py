"""The node's side of authenticator, bucketer and delivery plugins: what it does when one fails."""

import inspect
import math
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import msgspec

from hubbub_protocols.errors import Refusal
from hubbub_protocols.events import check_profile
from hubbub_protocols.names import MAX_NAME, is_blank, is_user_id

from ..api.audience import Audience, Bucketer, Buckets
from ..api.filters import Message, subscriber_of
from ..api.identity import Authenticator, Credentials, Identity
from .guard import OPEN_SECONDS, Guard, PluginFailed

MAX_BUCKET = 2**31
MAX_AUDIENCE = 1000
MAX_MERGES = 500
_decode_identity = msgspec.msgpack.Decoder(Identity).decode


def answering(authenticator: Authenticator) -> Callable[[Credentials], object]:
    """Returns the refusal that an authenticator raises, since that is an answer and no failure."""

    async def wait_for(answer: Awaitable[object]) -> object:
        try:
            return await answer
        except Refusal as refusal:
            return refusal

    def ask(credentials: Credentials) -> object:
        try:
            answer = authenticator(credentials)
        except Refusal as refusal:
            return refusal
        return wait_for(answer) if inspect.isawaitable(answer) else answer

    return ask


async def authenticate(authenticators: Sequence[Guard], credentials: Credentials) -> Identity:
    for guard in authenticators:
        try:
            identity = await guard.call(subscriber_of(credentials.address), _check_identity, credentials)
        except PluginFailed:
            # The next one might be a laxer one, so it is not tried.
            raise Refusal(
                "auth_unavailable", "sign-in is failing", status=503, retry_after=OPEN_SECONDS
            ) from None
        if identity is None:
            continue
        if isinstance(identity, Refusal):
            raise identity
        if credentials.token is not None and identity.guest:
            raise Refusal("bad_token", "no token may claim an id that starts with 'guest:'")
        if not is_user_id(identity.user):
            raise Refusal("bad_token", f"a user's id is 1-{MAX_NAME} printable characters")
        name = identity.name[:MAX_NAME]
        return replace(identity, name=identity.user if is_blank(name) else name, provider=guard.name)
    if credentials.token is None:
        raise Refusal("token_required", "this needs a token")
    raise Refusal("bad_token", "the token is not one that this node can check")


def _check_identity(identity: object) -> Identity | Refusal | None:
    if identity is None or isinstance(identity, Refusal):
        return identity
    if isinstance(identity, Identity) and identity.profile:
        try:
            check_profile(dict(identity.profile), "bad_token")
        except Refusal as refusal:
            return refusal  # one user's profile is no failure of the plugin's
    # The round trip checks every field's type, as loading the session later would.
    checked = _decode_identity(msgspec.msgpack.encode(identity))
    if not math.isfinite(checked.expires_at):
        raise ValueError("expires_at must be a finite time")
    return checked


class BucketPolicy:
    def __init__(self, bucketer: Bucketer, guard: Callable[[Callable[..., Any]], Guard]) -> None:
        self._assign = {False: guard(bucketer.assign), True: guard(bucketer.assign_talker)}
        self._merges = guard(bucketer.merges)

    def assign(self, user: str, buckets: Buckets, talkative: bool = False) -> int:
        try:
            return self._assign[talkative].call_sync(user, _check_bucket, user, buckets)
        except PluginFailed:
            return min(buckets.sizes, key=buckets.sizes.__getitem__, default=0)

    def merges(self, buckets: Buckets) -> list[tuple[int, int]]:
        try:
            return self._merges.call_sync(buckets.room, _check_merges, buckets)
        except PluginFailed:
            return []


def _check_merges(pairs: Any) -> list[tuple[int, int]]:
    return [(_check_bucket(source), _check_bucket(target)) for source, target in islice(pairs, MAX_MERGES)]


def _check_bucket(bucket: Any) -> int:
    if type(bucket) is not int or not 0 <= bucket < MAX_BUCKET:
        raise TypeError(f"a bucket is a whole number from 0 to {MAX_BUCKET - 1}")
    return bucket


def choose_audience(delivery: Guard, message: Message, bucket: int, buckets: Buckets) -> Audience:
    """Raises PluginFailed: a line that was meant for a few must not go to a guess."""
    audience = delivery.call_sync(message.user, _check_audience, message, bucket, buckets)
    return Audience(everyone=True) if message.privileged and audience.buckets else audience


def _check_audience(audience: Any) -> Audience:
    if not isinstance(audience, Audience) or isinstance(audience.users, str):
        raise TypeError("a delivery rule returns an Audience, with a collection of users")
    if len(audience.buckets) + len(audience.users) > MAX_AUDIENCE or not all(map(is_user_id, audience.users)):
        raise ValueError(f"an audience names at most {MAX_AUDIENCE} buckets and valid user ids")
    for bucket in audience.buckets:
        _check_bucket(bucket)
    return audience
