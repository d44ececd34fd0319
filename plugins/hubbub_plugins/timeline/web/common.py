"""What the routes share."""

import re

import msgspec
import quart

from hubbub import Caller, RateLimit, Refusal

USER = "/v1/timeline/<user:user>"
SITE = "/v1/timelines"
LATEST = 2**62
CHANGES_A_SECOND = 5
CHANGES_AT_ONCE = 200


def answer(body: object, status: int = 200) -> quart.Response:
    return quart.current_app.response_class(
        msgspec.json.encode(body), status, content_type="application/json"
    )


def post_number(text: str, name: str) -> int:
    if not re.fullmatch("[0-9]{1,18}", text):
        raise Refusal("bad_request", f"`{name}` is a post's id")
    return int(text)


def read_before(*rivals: str) -> int | None:
    """The query's `before`, if it pages backward."""
    query = quart.request.args
    if not (before := query.get("before")):
        return None
    if rival := next(filter(query.get, rivals), None):
        raise Refusal("bad_request", f"give `before` or `{rival}`, not both")
    return LATEST if before == "latest" else post_number(before, "before")


def require_key(caller: Caller, what: str) -> None:
    if caller.identity:
        raise Refusal("forbidden", f"{what} needs the API key")


class Pace:
    """Limits a token's changes other than posts, which the filters limit."""

    def __init__(self) -> None:
        self._changes = RateLimit(CHANGES_A_SECOND, burst=CHANGES_AT_ONCE)

    def admit(self, caller: Caller) -> None:
        if caller.identity and (wait := self._changes.take(caller.identity.user)):
            raise Refusal("rate_limited", "too many changes", status=429, retry_after=round(wait + 0.001, 3))
