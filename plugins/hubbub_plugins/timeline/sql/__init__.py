"""What is kept for good. The modules' functions take a connection, and run in a thread and a transaction."""

from pathlib import Path

from hubbub import BackgroundNode, Database, DatabaseError


def open_database(node: BackgroundNode) -> Database:
    if database := node.database(Path(__file__).with_name("migrations")):
        return database
    raise DatabaseError("timelines need `database.url`: nodes that share a store must share a database")
