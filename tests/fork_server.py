"""A process that has imported Hubbub, and becomes `python -m …` in a fork for each order on its stdin."""

import atexit
import gc
import importlib
import json
import os
import runpy
import socket
import sys
import tempfile
import threading
from importlib.metadata import distribution

MAX_ORDER_BYTES = 1 << 20
# What the product imports only when it is needed.
PRELOADED = """
    hubbub.app.node hubbub.background.node hubbub.cli hubbub.client hubbub.database.engine
    alembic.command chardet httpcore psycopg rich.progress rich.table
    sqlalchemy.dialects.postgresql sqlalchemy.dialects.sqlite
"""


def preload():
    for name in PRELOADED.split():
        importlib.import_module(name)
    for plugin in distribution("hubbub").entry_points.select(group="hubbub"):
        plugin.load()
    importlib.import_module("hubbub.kit.text").load_tables()
    gc.freeze()


def await_order():
    """Returns in each fork. The process between them ends at once, so that the asker adopts the fork."""
    with socket.socket(fileno=os.dup(0)) as asker:
        asker.send(b"ready")
        while True:
            order, streams, *_ = socket.recv_fds(asker, MAX_ORDER_BYTES, 3)
            if not order:
                os._exit(0)
            if between := os.fork():
                os.waitpid(between, 0)
                asker.send(b"adopted")
                for stream in streams:
                    os.close(stream)
            elif pid := os.fork():
                asker.send(b"%d" % pid)
                os._exit(0)
            else:
                return json.loads(order), streams


def become(order, streams):
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(order["cwd"])
    os.environ.clear()
    os.environ.update(order["env"])
    tempfile.tempdir = None
    sys.path[:0] = [os.getcwd(), *filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))]  # noqa: PTH109
    sys.argv = order["argv"]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)


def leave(status):
    """Ends as Python does, but frees no module, which would copy every page that the forks share."""
    if not isinstance(status, int | None):
        print(status, file=sys.stderr)
        status = 1
    threading._shutdown()
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status or 0)


if __name__ == "__main__":
    gc.disable()
    preload()
    gc.enable()
    try:
        become(*await_order())
    except SystemExit as ending:
        leave(ending.code)
