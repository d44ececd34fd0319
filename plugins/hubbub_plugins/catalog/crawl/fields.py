"""Finds each field on a page, and says where it came from."""

from typing import Any, NamedTuple

from selectolax.lexbor import LexborHTMLParser, LexborNode

from ..records import MAX_DESCRIPTION, MAX_ITEMS
from .cleaning import clean, convert
from .sites import Rule
from .structured import Found

_USUAL_ATTRIBUTES = {"image": "src", "uploader_url": "href"}


class Finding(NamedTuple):
    value: Any
    why: str
    problem: str = ""


def find_field(
    name: str, rule: Rule, url: str, document: LexborHTMLParser, sources: dict[str, Found]
) -> Finding:
    """From the first that gives a value: the rule's selector, each of the sources, the rule's default."""
    offers = {source: found.get(name, [])[:MAX_ITEMS] for source, found in sources.items()}
    if rule.select:
        texts = [
            _text_of(node, name, rule)[:MAX_DESCRIPTION] for node in document.css(rule.select)[:MAX_ITEMS]
        ]
        offers = {f"selector {rule.select!r}": texts} | offers
    misses, problem = [], ""
    for source, texts in offers.items():
        if not any(texts):
            misses.append(f"nothing from {source}")
        elif not (values := clean(texts, rule)):
            misses.append(f"cleaning left nothing of {texts[0][:50]!r} from {source}")
        else:
            try:
                value = convert(name, values, url)
            except ValueError as error:
                misses.append(f"{(problem := str(error))}, from {source}")
                continue
            origin = source if value in (texts, texts[0]) else f"{source}, which gave {texts[0][:50]!r}"
            return Finding(
                value, f"{origin}, after {misses[0]}" if rule.select and misses else origin, problem
            )
    if rule.default is not None:
        return Finding(convert(name, [str(rule.default)], url), "the rule's default", problem)
    return Finding(None, "; ".join(misses), problem)


def _text_of(node: LexborNode, name: str, rule: Rule) -> str:
    if attribute := rule.attribute or ("content" if node.tag == "meta" else _USUAL_ATTRIBUTES.get(name)):
        return node.attributes.get(attribute) or ""
    return node.text(separator=" " if name == "description" else "")
