"""From a place in folded text back to what the user wrote."""

import unicodedata

from hubbub import Folding, Span

Hit = tuple[str, Span]
"""The rule that matched, and where."""


def unfold(hits: list[Hit], folding: Folding, text: str) -> list[Hit]:
    if not hits:
        return hits
    origins = folding.origins(text)

    def after(index: int) -> int:
        """Accents and keycaps fold to nothing, and belong to the character before them."""
        end = origins[index] + 1
        while end < len(text) and not folding[ord(text[end])] and unicodedata.category(text[end])[0] == "M":
            end += 1
        return end

    return [(rule, (origins[start], after(end - 1))) for rule, (start, end) in hits]
