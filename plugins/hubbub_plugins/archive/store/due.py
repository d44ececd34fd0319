"""The rooms that have lines to archive."""

from hubbub import BackgroundNode
from hubbub.kit import DueRooms


def is_archived(room: str) -> bool:
    """What is said in a user's private room is no part of any show."""
    return not room.startswith("@")


def due_rooms(node: BackgroundNode) -> DueRooms:
    return DueRooms(node, "archive:all")
