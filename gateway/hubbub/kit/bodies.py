"""What a route reads from its request."""

import re
from typing import TypeVar

import msgspec

from hubbub_protocols.errors import Refusal

Body = TypeVar("Body")
DEFAULT_PAGE = 100
MAX_PAGE = 1000


async def read_body(shape: type[Body]) -> Body:
    """Reads the JSON body as a msgspec type, such as a dataclass, or refuses it. An empty one is `{}`."""
    import quart  # slow to import, and commands do without

    try:
        return msgspec.json.decode(await quart.request.get_data() or b"{}", type=shape)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Refusal("bad_request", str(error)[:200]) from None


def read_over() -> int | None:
    """Read the query's `over`: the version of some rules that the caller means to replace, or 0 for none."""
    import quart

    if (over := quart.request.args.get("over")) is None:
        return None
    if not re.fullmatch("[0-9]{1,16}", over):
        raise Refusal("bad_request", "`over` is the version in force, or 0 if there is none")
    return int(over)


def read_limit(at_most: int = MAX_PAGE) -> int:
    """Read the query's `limit`, which is 100 by default."""
    import quart

    arguments = quart.request.args
    limit = arguments.get("limit", type=int) if arguments.get("limit") else DEFAULT_PAGE
    if limit is None or limit < 1:
        raise Refusal("bad_request", "`limit` is a whole number, from 1 up")
    return min(limit, at_most)
