"""A word list as it is stored, in the rulebook `words`, and as it is in force."""

import re
import time
from collections.abc import Collection
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import msgspec
import trio

from hubbub import RoomName

from . import lexicon
from .matcher import Matcher

COLLECTION = "words"
MAX_WORDS = 500_000
MAX_WORD = 200
TURN_SECONDS = 0.0005
REST_SECONDS = 0.003
"""Between the steps that cannot be split, so that no line waits for two of them."""
CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f\x7f\ufffd]")

Action = Literal["mask", "reject", "hold", "flag", "allow"]
Word = Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_WORD)]


class Document(msgspec.Struct, forbid_unknown_fields=True):
    words: Annotated[list[Word], msgspec.Meta(max_length=MAX_WORDS)]
    action: Action = "mask"
    category: Annotated[str, msgspec.Meta(max_length=64)] = ""
    pinyin: bool = False
    homophones: bool = False
    anywhere: bool = False
    room: RoomName | None = None
    trial: bool = False
    format: Literal[1] = 1


decode_document = msgspec.json.Decoder(Document).decode


@dataclass(frozen=True, slots=True)
class WordList:
    matcher: Matcher
    size: int
    action: Action
    category: str
    pinyin: bool
    homophones: bool
    anywhere: bool

    @property
    def objections(self) -> Collection[str]:
        return self.matcher.objections.values()

    def summary(self) -> dict[str, Any]:
        options = {
            name: getattr(self, name) for name in ("action", "category", "pinyin", "homophones", "anywhere")
        }
        sounds = " with homophones" if self.homophones else " with pinyin" * self.pinyin
        category = f" of {self.category}" * bool(self.category)
        where = " anywhere" * self.anywhere
        about = f"{self.size:,} word{'s' * (self.size != 1)}{category}{where}{sounds}, {self.action}"
        return {"words": self.size, **options, "about": about}


async def compile_list(stored: bytes, *, small: bool = False) -> WordList:
    """The Python part runs in turns on the loop, since a thread would hold the GIL against every send."""
    rest = 0 if small else REST_SECONDS
    await trio.sleep(rest)
    document = decode_document(stored)
    await trio.sleep(rest)
    await trio.to_thread.run_sync(lexicon.load, abandon_on_cancel=True)
    size = len(document.words)
    matcher = Matcher(
        spoken=document.pinyin,
        homophones=document.homophones,
        anywhere=document.anywhere,
        allowing=document.action == "allow",
    )
    turn_ends = 0.0
    while document.words:
        word = document.words.pop()  # so that they are not all freed in one step
        if not word.isprintable() and (damage := CONTROL.search(word)):
            raise ValueError(f"word {len(document.words) + 1} holds the character U+{ord(damage[0]):04X}")
        matcher.add(word)
        if time.perf_counter() > turn_ends:
            await trio.lowlevel.checkpoint()
            turn_ends = time.perf_counter() + TURN_SECONDS
    for job in matcher.finish(small=small):
        await trio.sleep(rest)
        await trio.to_thread.run_sync(job)
    await trio.sleep(rest)
    return WordList(
        matcher,
        size,
        document.action,
        document.category,
        document.pinyin,
        document.homophones,
        document.anywhere,
    )
