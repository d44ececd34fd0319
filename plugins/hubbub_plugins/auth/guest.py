"""`guest`: a random identity for a viewer without a token, good for `auth.guest_rooms`."""

import time
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, PositiveFloat

from hubbub import GUEST_PREFIX, Authenticator, Credentials, Identity, follow_settings, hookimpl, new_guest_id


class Settings(BaseModel, extra="forbid"):
    rooms: tuple[str, ...]
    lifetime: PositiveFloat = 86_400


@hookimpl
def make_authenticator(settings: Mapping[str, Any]) -> Authenticator:
    followed = follow_settings(settings, Settings.model_validate, "lifetime")

    def authenticate(credentials: Credentials) -> Identity | None:
        options = followed.now
        if credentials.token is not None or not options.rooms:
            return None
        user = new_guest_id()
        name = f"Guest {user.removeprefix(GUEST_PREFIX)[:4]}"
        expires_at = time.time() + options.lifetime
        return Identity(user=user, name=name, rooms=options.rooms, expires_at=expires_at)

    return authenticate
