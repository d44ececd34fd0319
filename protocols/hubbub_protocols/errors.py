"""The one way to tell a peer that it is refused."""

from typing import Any

_STATUS = {
    "bad_session": 401,
    "bad_token": 401,
    "disconnected": 401,
    "token_revoked": 401,
    "session_expired": 401,
    "token_expired": 401,
    "token_required": 401,
    "forbidden": 403,
    "origin_not_allowed": 403,
    "not_found": 404,
    "request_timeout": 408,
    "too_large": 413,
    "too_many_connections": 429,
    "too_many_joins": 429,
    "internal_error": 500,
    "draining": 503,
    "overloaded": 503,
    "store_unavailable": 503,
}


class Refusal(Exception):
    """Raise this to answer with an HTTP error or an `error` frame.

    `details` are extra fields, such as `room`. The status is 400, unless one is given or the code is one of
    Hubbub's own.
    """

    def __init__(self, code: str, message: str, *, status: int | None = None, **details: Any) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.status = status or _STATUS.get(code, 400)
        self.details = {name: value for name, value in details.items() if value is not None}

    def body(self) -> dict[str, Any]:
        """Give the JSON body of the HTTP error."""
        return {"error": self.code, "message": self.message, **self.details}

    def frame(self) -> dict[str, Any]:
        """Give the `error` frame."""
        return {"type": "error", **self.body()}
