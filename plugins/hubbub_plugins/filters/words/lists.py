"""A word list as it is stored: JSON, in the replicated collection `words`."""

from typing import Annotated, Literal

import msgspec

COLLECTION = "words"
MAX_WORDS = 500_000
MAX_WORD = 200
MAX_LISTS = 1000

Action = Literal["mask", "reject", "hold", "flag", "allow"]
Word = Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_WORD)]


class WordList(msgspec.Struct, frozen=True):
    words: Annotated[list[Word], msgspec.Meta(min_length=1, max_length=MAX_WORDS)]
    action: Action = "mask"
    room: str | None = None
    format: Literal[1] = 1


decode_list = msgspec.json.Decoder(WordList).decode
