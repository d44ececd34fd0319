"""What rooms and users may be called."""

from unicodedata import category

from .errors import Refusal

MAX_NAME = 128
GUEST_PREFIX = "guest:"
PRIVATE_PREFIX = "@"


def is_text(value: object) -> bool:
    """Whether this is a string that can be encoded, which one with a lone surrogate cannot."""
    if not isinstance(value, str):
        return False
    try:
        value.encode()
    except UnicodeEncodeError:
        return False
    return True


def is_user_id(user: str) -> bool:
    return 0 < len(user) <= MAX_NAME and user.isprintable()


def check_user_id(user: str) -> str:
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


def check_room_name(room: str) -> str:
    if not is_room_name(room):
        raise Refusal(
            "bad_room",
            f"a room name is 1-{MAX_NAME} letters, digits or -_.: and starts with a letter or digit",
            room=room[: MAX_NAME + 1] if is_text(room) else None,
        )
    return room
