"""What the store has lately refused, in its own words. Many callers only try again, so it is logged here."""

import math
import re

import trio

from ..api.node import StoreRefused
from ..logger import log_fault, logger

SHOWN_SECONDS = 3
LOGGED_SECONDS = 60
MAX_REMEMBERED = 100
_OF_THE_SERVER = re.compile(
    r"(BUSY|CLUSTERDOWN|LOADING|MASTERDOWN|MIGRATING|MISCONF|NOAUTH|NOPERM|NOREPLICAS|OOM"
    r"|READONLY|TRYAGAIN|WRONGPASS) "
    r"|ERR (unknown command|ACL failure|The user executing the script|Unknown Redis command|Write commands)"
)
_LUA_ERROR = re.compile(r"ERR (Error compiling script.*)?user_script:\d+:")


class Complaints:
    def __init__(self) -> None:
        self._latest = ""
        self._latest_at = self._kept_until = -math.inf
        self._logged_at: dict[str, float] = {}

    @property
    def current(self) -> str | None:
        return self._latest if trio.current_time() - self._latest_at < SHOWN_SECONDS else None

    def hear(self, refusal: StoreRefused, *, own_script: bool = False) -> None:
        """Takes any refusal. One that is about a single command, such as a wrong type, is its caller's."""
        if own_script and _LUA_ERROR.match(str(refusal)):
            log_fault("a script failed", refusal)
        elif _OF_THE_SERVER.match(str(refusal)):
            self.note(refusal)

    def note(self, refusal: StoreRefused, *, cause_of_all: bool = False) -> None:
        """One that explains every other refusal stays on show while those come in."""
        words, now = str(refusal), trio.current_time()
        if cause_of_all or now >= self._kept_until:
            self._latest, self._latest_at = words, now
        if cause_of_all:
            self._kept_until = now + SHOWN_SECONDS
        if now - self._logged_at.get(words, -math.inf) > LOGGED_SECONDS:
            if len(self._logged_at) >= MAX_REMEMBERED:
                self._logged_at.clear()
            self._logged_at[words] = now
            logger.error("the store refuses", problem=words)
