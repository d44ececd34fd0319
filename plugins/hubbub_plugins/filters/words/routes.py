"""What `/v1/words` has beyond any rulebook's routes."""

from typing import Annotated, Any

import msgspec

from hubbub import PLAIN, Refusal, Route, Rulebook, read_body

from .lists import Word, WordList, decode_document

MAX_CHANGES = 1000
Words = Annotated[list[Word], msgspec.Meta(max_length=MAX_CHANGES)]


class _Changes(msgspec.Struct, forbid_unknown_fields=True):
    add: Words = []
    remove: Words = []


def list_routes(rulebook: Rulebook[WordList]) -> list[Route]:
    async def change_words(name: str) -> dict[str, Any]:
        """Store the next version, with single words added or removed."""
        changes = await read_body(_Changes)
        if not (changes.add or changes.remove):
            raise Refusal("bad_request", "name some words to `add` or `remove`")
        return await rulebook.amend(
            name, lambda stored: _apply(changes, stored), add=changes.add[:20], remove=changes.remove[:20]
        )

    return [*rulebook.routes(), Route("POST", "/v1/words/<name>/changes", change_words)]


def _apply(changes: _Changes, stored: bytes) -> bytes:
    document = decode_document(stored)
    words = document.words
    if changes.remove:
        # One call for the whole list. Lower case is enough: a word is removed as it was listed.
        lowered = "\0".join(words).lower().split("\0")
        unwanted = {word.lower() for word in changes.remove}
        if absent := unwanted.difference(lowered):
            raise Refusal("not_found", f"the list does not have {min(absent)!r}")
        words = [word for word, lower in zip(words, lowered, strict=True) if lower not in unwanted]
    present = set(changes.add).intersection(words)
    added = [word for word in dict.fromkeys(changes.add) if word not in present]
    if not all(PLAIN.apply(word).strip() for word in added):
        raise Refusal("bad_request", "a word cannot be blank")
    document.words = words + added
    return msgspec.json.encode(document)
