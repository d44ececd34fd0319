"""What rooms and users may be called."""

import re
from fnmatch import fnmatchcase
from unicodedata import category

from .errors import Refusal

MAX_NAME = 128
GUEST_PREFIX = "guest:"
PRIVATE_PREFIX = "@"
PRIVILEGED_ROLES = frozenset({"host", "vip", "moderator"})
# Spaces, controls, Unicode's default ignorable code points, and the symbols that are drawn as a space.
_UNSEEN = re.compile(
    r"[\s\x00-\x1f\x7f-\x9f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u202a-\u202e"
    r"\u2060-\u206f\u2800\u3164\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufffc\U00013430-\U00013442\U00016fe4"
    r"\U0001bca0-\U0001bca3\U0001d159\U0001d173-\U0001d17a\U000e0000-\U000e0fff]*"
)


def is_text(value: object) -> bool:
    """Whether this is a string that can be encoded, which one with a lone surrogate cannot."""
    if not isinstance(value, str):
        return False
    try:
        value.encode()
    except UnicodeEncodeError:
        return False
    return True


def is_blank(text: str) -> bool:
    """Whether a reader would see nothing."""
    return _UNSEEN.fullmatch(text) is not None


def is_user_id(user: str) -> bool:
    return 0 < len(user) <= MAX_NAME and user.isprintable()


def check_user_id(user: str) -> str:
    """Return the id, or raise `Refusal` if no user can have it."""
    if not is_user_id(user):
        raise Refusal("bad_request", f"a user's id is 1-{MAX_NAME} printable characters")
    return user


def is_room_name(room: str) -> bool:
    if room.startswith(PRIVATE_PREFIX):
        return is_user_id(room[1:])
    # Marks count as letters: Hindi and Thai cannot be written without them.
    return (
        len(room) <= MAX_NAME
        and room[:1].isalnum()
        and all(char.isalnum() or char in "-_.:" or category(char) in ("Mn", "Mc") for char in room)
    )


def matches_room(pattern: str, room: str) -> bool:
    """Only a pattern that starts with `@` matches a private room."""
    return pattern.startswith(PRIVATE_PREFIX) == room.startswith(PRIVATE_PREFIX) and fnmatchcase(
        room, pattern
    )


def check_room_name(room: str) -> str:
    """Return the name, or raise `Refusal` if no room can have it."""
    if not is_room_name(room):
        raise Refusal(
            "bad_room",
            f"a room name is 1-{MAX_NAME} letters, digits or -_.: and starts with a letter or digit",
            room=room[: MAX_NAME + 1] if is_text(room) else None,
        )
    return room
