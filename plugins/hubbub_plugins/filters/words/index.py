"""Aho-Corasick automata over a list's keys.

daachorse builds one without the GIL, so a list of any length is one automaton, built in a thread. It
has no wheel for Linux on Arm. There ahocorasick-rs, which holds the GIL, builds many small ones.
"""

from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from itertools import accumulate, count, islice

Search = Callable[[bytes], list[tuple[int, int, int]]]
"""Gives each match's start, end and key's number."""
Match = tuple[str, int, int]
"""A value, and where its key starts and ends."""
Job = Callable[[], None]
FEW_MATCHES = 20


def _with_daachorse(keys: list[bytes]) -> Search:
    from daachorse import DoubleArrayAhoCorasick

    # Its automaton over characters would hold the GIL several times as long while it takes the keys.
    return DoubleArrayAhoCorasick(keys).find_overlapping


def _with_ahocorasick_rs(keys: list[bytes]) -> Search:
    from ahocorasick_rs import BytesAhoCorasick, Implementation

    find = BytesAhoCorasick(keys, implementation=Implementation.ContiguousNFA).find_matches_as_indexes
    return lambda text: [(start, end, key) for key, start, end in find(text, True)]


def in_characters(text: str, found: list[tuple[int, int, int]]) -> list[tuple[int, int, int]]:
    """A search counts in bytes of UTF-8."""
    if text.isascii():
        return found
    if len(found) < FEW_MATCHES:
        encoded = text.encode()
        return [
            (len(encoded[:start].decode()), len(encoded[:end].decode()), key) for start, end, key in found
        ]
    place = dict(zip(accumulate(map(len, map(str.encode, text)), initial=0), count()))
    return [(place[start], place[end], key) for start, end, key in found]


ENGINES = {"daachorse": (_with_daachorse, None), "ahocorasick_rs": (_with_ahocorasick_rs, 6000)}
"""How each builds an automaton, and of how many keys at most."""
engine = "daachorse" if find_spec("daachorse") else "ahocorasick_rs"


class Index:
    __slots__ = ("_pending", "automata")

    def __init__(self) -> None:
        self._pending: dict[bytes, str] = {}  # of no type that the garbage collector walks
        self.automata: list[tuple[Search, tuple[str, ...]]] = []
        """Each with the values of its keys, which are joined by line breaks where a key has several."""

    def add(self, key: str, value: str) -> None:
        earlier = self._pending.setdefault(encoded := key.encode(), value)
        if earlier is not value and value not in earlier.split("\n"):
            self._pending[encoded] = f"{earlier}\n{value}"

    def finish(self, *, small: bool = False) -> Iterator[Job]:
        """What is left to do, each for a thread. A `small` one is spared the 70 KB that daachorse needs."""
        build, size = ENGINES["ahocorasick_rs" if small else engine]
        keys, values, self._pending = iter(self._pending), iter(self._pending.values()), {}
        while some := list(islice(keys, size)):
            yield partial(self._build, build, some, tuple(islice(values, size)))

    def _build(
        self, build: Callable[[list[bytes]], Search], keys: list[bytes], values: tuple[str, ...]
    ) -> None:
        self.automata.append((build(keys), values))

    def find(self, text: str) -> list[Match]:
        matches = []
        for search, values in self.automata:
            if found := search(text.encode()):
                matches += [(values[key], start, end) for start, end, key in in_characters(text, found)]
        return matches
