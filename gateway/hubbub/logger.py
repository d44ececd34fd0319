"""One log on stderr, for Hubbub and its libraries: readable on a terminal, JSON lines elsewhere."""

import logging
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import structlog
from prometheus_client import Counter

from .config import ConfigError, ServerConfig

logger: structlog.stdlib.BoundLogger = structlog.get_logger("hubbub")
FAULTS = Counter("hubbub_faults", "Counts unexpected exceptions in Hubbub's own code.", registry=None)
# The libraries that run Hubbub's code, and log what escapes from it. Quart logs under its app's name.
_RUNNERS = re.compile(r"(asyncio|hubbub\.web|hypercorn|quart|trio)\b")


def log_fault(event: str, error: BaseException, **details: object) -> None:
    """Reports a bug in Hubbub itself. What a peer, a plugin or the store does wrong is not one."""
    FAULTS.inc()
    logger.error(event, fault=True, exc_info=error, **details)


@contextmanager
def crash_as_fault(process: str) -> Iterator[None]:
    """Goes round a process's main. Its own count ends with it, so a parent calls `count_crash`."""
    try:
        yield
    except Exception as error:
        if ExceptionGroup("", [error]).split(ConfigError)[1] is None:
            raise  # the operator's to mend
        log_fault("a process crashed", error, process=process)
        sys.exit(os.EX_SOFTWARE)


def count_crash(status: int) -> None:
    if status == os.EX_SOFTWARE:
        FAULTS.inc()


def _mark_escaped(_: object, __: str, event: structlog.typing.EventDict) -> structlog.typing.EventDict:
    record: logging.LogRecord = event["_record"]
    if record.exc_info and record.levelno >= logging.ERROR and _RUNNERS.match(record.name):
        FAULTS.inc()
        event["fault"] = True
    return event


def set_log_level(config: ServerConfig) -> None:
    logging.getLogger("hubbub").setLevel(config.log_level.upper())


def configure_logging(config: ServerConfig) -> None:
    terminal = sys.stderr.isatty()
    common: list[structlog.typing.Processor] = [
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper("iso"),
        # Plain tracebacks: the decorated kind shows local variables, and so secrets.
        structlog.processors.format_exc_info,
    ]
    renderer: structlog.typing.Processor = structlog.processors.JSONRenderer()
    if config.log_format == "text" or (config.log_format == "auto" and terminal):
        renderer = structlog.dev.ConsoleRenderer(
            colors=terminal, repr_native_str=True, exception_formatter=structlog.dev.plain_traceback
        )
    formatter = structlog.stdlib.ProcessorFormatter
    handler = logging.StreamHandler()
    handler.setFormatter(formatter(processor=renderer, foreign_pre_chain=[_mark_escaped, *common]))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    set_log_level(config)
    logging.captureWarnings(True)
    structlog.configure(
        processors=[structlog.stdlib.filter_by_level, *common, formatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
        wrapper_class=structlog.stdlib.BoundLogger,
        cache_logger_on_first_use=True,
    )
