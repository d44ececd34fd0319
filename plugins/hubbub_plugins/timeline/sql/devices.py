"""Cursors that the node keeps for a user's devices."""

import time

from sqlalchemy import Connection, delete, select

from hubbub import upsert

from .tables import devices

MAX_DEVICES = 20


def save(connection: Connection, user: str, device: str, cursor: str) -> None:
    """Past the limit, the device that has been silent longest is forgotten."""
    values = {"cursor": cursor, "at": time.time_ns() // 1000}
    add = upsert(connection, devices).values(owner=user, name=device, **values)
    connection.execute(add.on_conflict_do_update(index_elements=["owner", "name"], set_=values))
    for name in list(cursors(connection, user))[MAX_DEVICES:]:
        forget(connection, user, name)


def cursors(connection: Connection, user: str) -> dict[str, str]:
    """By device, the latest saved first."""
    query = select(devices.c.name, devices.c.cursor).filter_by(owner=user).order_by(devices.c.at.desc())
    return {row.name: row.cursor for row in connection.execute(query)}


def forget(connection: Connection, user: str, device: str) -> bool:
    return bool(connection.execute(delete(devices).filter_by(owner=user, name=device)).rowcount)
