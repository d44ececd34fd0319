"""Takes people's words out of audit entries, and leaves who did what, to whom and when. No I/O."""

from typing import Any

import msgspec

from hubbub_protocols.names import PRIVATE_PREFIX

from ..kit.naming import named_users, user_of
from .deeds import Entry

_ACTOR_PREFIX = "user:"
_REMARKS = frozenset({"reason", "message"})
_WORDS = _REMARKS | {"text", "data"}
_NAMES = frozenset({"user", "id", "target", "kind", "label"})


def users_in(entry: Entry) -> set[str]:
    """Lists those who did it, those whom it was done to, and the owner of its room if that is private."""
    users = set(named_users(entry.details))
    for name, prefix in ((entry.actor, _ACTOR_PREFIX), (entry.room, PRIVATE_PREFIX)):
        if isinstance(name, str) and name.startswith(prefix):
            users.add(name.removeprefix(prefix))
    return users


def is_by(entry: Entry, user: str) -> bool:
    return entry.actor == _ACTOR_PREFIX + user


def without_user(entry: Entry, user: str) -> Entry:
    """Drops what the user wrote, and what was written about them. The details then say `erased`."""
    details = msgspec.to_builtins(entry.details)
    is_private = entry.room == PRIVATE_PREFIX + user
    kept = _bare(details) if is_private else _without(details, user, is_by(entry, user))
    return entry if kept == details else msgspec.structs.replace(entry, details=kept | {"erased": True})


def without_others(entry: Entry, user: str) -> Entry:
    """Drops the lines of other users, on which this one has decided as a moderator."""
    if user_of(entry.details) in (user, None):
        return entry
    details = {name: value for name, value in entry.details.items() if name not in _WORDS - _REMARKS}
    return msgspec.structs.replace(entry, details=details)


def without_anyone(entry: Entry) -> dict[str, Any]:
    """Gives the entry as it may be logged, since nothing can be taken back from a log."""
    fields: dict[str, Any] = msgspec.to_builtins(entry)
    fields["details"] = _without(fields["details"], "", by_them=True)
    for user in set(named_users(fields["details"])):
        fields["details"] = _without(fields["details"], user, by_them=False)
    return fields


def _without(value: Any, user: str, by_them: bool) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(_without(item, user, by_them) for item in value)
    if not isinstance(value, dict):
        return value
    if user_of(value) == user:
        return _bare(value)
    # Text beside another user's id is that user's.
    dropped = (_REMARKS if "user" in value else _WORDS) if by_them else ()
    return {
        name: _without(item, user, by_them)
        for name, item in value.items()
        if not (name in dropped and _may_be_words(item))
    }


def _bare(value: Any) -> Any:
    """Keeps only ids and numbers, since a plugin may put text or an address under any name."""
    if isinstance(value, list | tuple):
        return type(value)(_bare(item) for item in value if not isinstance(item, str))
    if not isinstance(value, dict):
        return value
    return {
        name: _bare(item)
        for name, item in value.items()
        if name in _NAMES or not (_may_be_words(item) and (isinstance(item, str) or name in _WORDS))
    }


def _may_be_words(value: object) -> bool:
    """A number is none whatever its name, as when an erasure counts the reasons that it has removed."""
    return bool(value) and not isinstance(value, int | float)
