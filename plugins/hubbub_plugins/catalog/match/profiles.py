"""A record in the form that is compared, worked out once."""

import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass

from ..records import Record
from .titles import CJK, LANGUAGES, NOTHING, Title, fold, parse_title, words_of

MAX_NAMES = 20
MAX_PEOPLE = 12
MAX_TAGS = 20
MAX_DESCRIPTION = 250
SKETCH_BITS = 4096

CHANNELS = {
    "series": "tv|电视剧|连续剧|剧集|series|tv series|tvseries|tvseason|tv show",
    "movie": "剧场版|电影|movies?|films?",
    "ova": "ova|oad",
}
REGIONS = {
    "cn": "中国|中国大陆|大陆|内地|中国内地|china|mainland china",
    "hk": "香港|中国香港|hong kong",
    "tw": "台湾|中国台湾|taiwan",
    "jp": "日本|japan",
    "kr": "韩国|south korea|korea",
    "us": "美国|usa|united states",
    "gb": "英国|uk|united kingdom",
    "fr": "法国|france",
    "de": "德国|germany",
    "in": "印度|india",
}
PLACEHOLDERS = {"n/a", "none", "null", "unknown", "未知", "不详", "内详", "暂无"}
_TOKEN = re.compile(f"(?=([{CJK}]{{2}}))|([^ {CJK}]+)")
_ASIDE = re.compile(r"\([^)]*\)")
_SEPARATOR = re.compile("[/,、;|]")


@dataclass(frozen=True, slots=True)
class Profile:
    site: str
    titles: tuple[Title, ...]
    """The main one first."""
    names: tuple[str, ...]
    """The stem of each, without spaces."""
    seasons: frozenset[int]
    versions: frozenset[str]
    languages: frozenset[str]
    regions: frozenset[str]
    year: int
    episodes: int
    seconds: int
    directors: tuple[str, ...]
    actors: tuple[str, ...]
    tags: frozenset[str]
    description: int
    """One bit for each of its tokens, which is far smaller than a set of them."""


def profile_of(site: str, record: Record) -> Profile:
    main = parse_title(record.title)
    if record.season:
        main = main._replace(season=record.season)
    titles = (main, *map(parse_title, record.aliases[:MAX_NAMES]))
    description = tokens_of(words_of(fold(record.description[:MAX_DESCRIPTION])))
    return Profile(
        site=site,
        titles=titles,
        names=tuple(title.words.replace(" ", "") for title in titles),
        seasons=frozenset(filter(None, (title.season or title.number for title in titles))),
        versions=main.versions | (_named(CHANNELS, record.channel) & CHANNELS.keys()) or NOTHING,
        languages=main.languages or _languages(record.language),
        regions=_named(REGIONS, record.region),
        year=record.year or main.year or 0,
        episodes=record.episodes,
        seconds=record.seconds,
        directors=_people(record.directors),
        actors=_people(record.actors),
        tags=frozenset(map(fold, record.tags[:MAX_TAGS])) or NOTHING,
        description=sum({1 << zlib.crc32(token.encode()) % SKETCH_BITS for token in description}),
    )


def tokens_of(words: str) -> Iterator[str]:
    """Words, and pairs of characters where a script has no spaces."""
    return (pair or word for pair, word in _TOKEN.findall(words))


def _named(spellings: dict[str, str], field: str) -> frozenset[str]:
    """Each value that a field lists, under its usual name if it has one."""
    if not field or (field := fold(field)) in PLACEHOLDERS:
        return NOTHING
    values = filter(None, map(words_of, _SEPARATOR.split(field)))
    return frozenset(
        next((name for name, pattern in spellings.items() if re.fullmatch(pattern, value)), value)
        for value in values
    )


def _languages(field: str) -> frozenset[str]:
    """One that is not known could be another spelling of any, so it decides nothing."""
    named = _named(LANGUAGES, re.sub(r"[-_]\w+", "", re.sub("(?i)zh[-_](hk|yue)", "yue", field)))
    return named if named <= LANGUAGES.keys() else NOTHING


def _people(people: tuple[str, ...]) -> tuple[str, ...]:
    """So that `Bell, Ana (II)` and `Ana Bell` are the same."""
    folded = (fold(person[:100]) for person in people[:MAX_PEOPLE])
    names = (words_of(_ASIDE.sub("", name).replace("?", "")) for name in folded if name not in PLACEHOLDERS)
    return tuple(
        " ".join(sorted(name.split())) if name.isascii() else name.replace(" ", "")
        for name in names
        if len(name) > 1
    )
