"""Takes a title apart: its stem, and the marks of season, part, version, language and year."""

import html
import re
import unicodedata
from typing import NamedTuple

from hubbub import PLAIN, Folding

MAX_TITLE = 300
NOTHING: frozenset[str] = frozenset()  # shared, since even an empty one takes 216 bytes
CJK = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"

LANGUAGES = {
    "mandarin": "普通话|汉语普通话|国语|中配|台配|中文|汉语|mandarin|(?:mandarin )?chinese|zho?|cmn",
    "cantonese": "粤语|粤配|广东话|cantonese|yue",
    "hokkien": "闽南语|台语|hokkien",
    "english": "英语|英文|英配|english|eng?",
    "japanese": "日语|日文|日配|日本语|japanese|ja|jpn?",
    "korean": "韩语|韩文|korean|kor?",
    "french": "法语|french|francais|fra?",
    "german": "德语|german|deutsch|deu?",
    "spanish": "西班牙语|spanish|espanol|es|spa",
    "italian": "意大利语|italian|ita?",
    "portuguese": "葡萄牙语|portuguese|pt|por",
    "russian": "俄语|russian|rus?",
    "hindi": "印地语|hindi|hin?",
    "thai": "泰语|thai|tha?",
}
VERSIONS = {
    "ova": "ova|oad|oav",
    "movie": "剧场版|电影版|大电影|the movie|the motion picture|movie(?=\\W*$)",
    "special": "特别篇|特别编|番外篇|sp|specials?(?=\\W*$)",
    "series": "tv版|电视版|电视剧版",
    "live action": "真人版|live action",
    "trailer": "预告片?|(?:official )?(?:trailer|teaser)(?=[\\W\\d]*$)",
}


def _ranks(words: str) -> dict[str, int]:
    return {word: rank for rank, word in enumerate(words.split(), 1)}


_ROMAN = _ranks("i ii iii iv v vi vii viii ix x xi xii xiii xiv xv xvi xvii xviii xix xx")
_CARDINAL = _ranks("one two three four five six seven eight nine ten eleven twelve")
_ORDINAL = _ranks("first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth")
_HALVES = {"前": 1, "上": 1, "后": 2, "下": 2}
_NAMED = _ROMAN | _CARDINAL | _ORDINAL | _HALVES
_HAN_DIGITS = _ranks("一 二 三 四 五 六 七 八 九") | _ranks("壹 贰 叁 肆 伍 陆 柒 捌 玖") | {"两": 2, "弐": 2}

# `\b` would not see where Latin ends and Chinese begins.
_START, _END = "(?<![a-z0-9])", "(?![a-z0-9])"
_HAN = f"(\\d{{1,4}}|[{''.join(_HAN_DIGITS)}十百]{{1,5}})"
_AFTER = f"(?:\\W*(\\d{{1,4}})|\\W+({'|'.join(_ROMAN | _CARDINAL)})){_END}"
_BEFORE = f"{_START}(?:the )?(?:(\\d{{1,2}})(?:st|nd|rd|th)|({'|'.join(_ORDINAL)}))\\W*"
_SEASON = re.compile(
    f"第 ?{_HAN} ?(?:季度?|期|シリーズ|シーズン)|(?<!\\d)(\\d{{1,2}})[季期]|(?:シーズン|시즌) ?(\\d{{1,2}})"
    f"|{_START}(?:season|series|saison|staffel|temporada){_AFTER}|{_BEFORE}(?:season|series){_END}"
    "|([二三四五六七八九])(?:期|(?<!四)季)(?!\\w)"  # 四季 is the four seasons of the year
    f"|(?<=[^a-z0-9'’])s(\\d{{1,2}})(?=e\\d|{_END})"
)
_PART = re.compile(
    f"第 ?{_HAN} ?(?:部分|クール|[章篇幕话集卷弹])|{_BEFORE}(?:part|cour){_END}"
    f"|{_START}(?:part|pt|vol|volume|chapter|episode|ep|cour){_AFTER}|(?<=\\W)(?:e(?=\\d\\d)|#)(\\d{{1,4}}){_END}"
    f"|([前后上下])(?:[篇编]|[半集部卷](?!\\w))|(?<=\\W)([上下])(?=\\W*$)"
)
# A number that ends the title, or comes before its subtitle. Alone, I, V and X are mostly just letters.
_NUMERALS = "|".join(numeral for numeral in _ROMAN if len(numeral) > 1)
_NUMBER = re.compile(
    f"第{_HAN}部|(?<=.)(?:(?<![0-9])(?<![0-9][.:/,-])(\\d{{1,2}})(?:st|nd|rd|th)?"
    f"|{_START}({_NUMERALS})|(?<= )([iv])(?=$|:))"
    f"(?=\\W*$| *[:~(-]\\D| \\W*[{CJK}])|(?<= )(?!xi )({_NUMERALS})(?= )"
)
_VERSION = {
    name: re.compile(f"(?:{_START}|(?![a-z]))(?:{words})(?<![a-z](?=[a-z]))")
    for name, words in VERSIONS.items()
}
# In brackets, or called a dub, or at the end in Chinese: "The English Patient" has no mark.
_DUB = "版|配音版?| dub(?:bed)?\\b"
_LANGUAGE = {
    name: re.compile(
        f"[(\\[【](?:{words})(?:{_DUB}| version)?[)\\]】]|(?:{_START}|(?![a-z]))(?:{words})(?:{_DUB})"
        f"|(?:(?<= )(?![a-z])|(?=粤语|国语))(?:{words})$"
    )
    for name, words in LANGUAGES.items()
}
_YEAR = re.compile(r"[(\[]((?:18|19|20)\d\d)(?:/[ivx]+|年?版| [a-z ]+)?[)\]]")
_NOTE = re.compile(r"\((?:tv|v|vg|mini|film|tv series)\)|[(\[【](?:hd|4k|\d{3,4}p|高清|独播|完结)[)\]】]")
_ARTICLES = "the|an?|l[aeo]s?|l'|el|il|un[ae]?|de[rn]|die|das|eine?|gli"
_INVERTED = re.compile(f"^(.+), ({_ARTICLES}|i|o|os|as|en|ett|het|det?)$")
_ARTICLE = re.compile(r"^(?:the|an?) (?=.)")
_SUBTITLE = re.compile(f"[:~(]| - |(?<=[{CJK}])\\W* | (?=\\W*[{CJK}])")
# Scrapers lose the backslash too. Only Latin-1 and accented letters are read without it, not "Hulu2019".
_ESCAPE = re.compile(r"(?:\\u(?![dD][89a-fA-F])|u(?=00[A-F]|01))([0-9a-fA-F]{4})")
_LETTERS = Folding(lambda character: character if unicodedata.category(character)[0] in "LMN" else " ")


class Title(NamedTuple):
    spelling: str
    """All of it but its year and notes, with its punctuation."""
    words: str
    """The stem: what is left without marks and punctuation."""
    head: str
    """The stem up to any subtitle, without spaces."""
    season: int | None
    part: int | None
    number: int | None
    """As in "Rocky II", which could be either of those."""
    versions: frozenset[str]
    languages: frozenset[str]
    year: int | None


def fold(text: str) -> str:
    """Without case, width, accents, traditional forms, and the escapes that scraped text is left with."""
    text = _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), html.unescape(text))
    text = unicodedata.normalize("NFC", PLAIN.apply(text)).replace("〜", "~")
    return re.sub("(.)々", r"\1\1", text) if "々" in text else text


def words_of(folded: str) -> str:
    return " ".join(_LETTERS.apply(folded).split())


def parse_title(title: str) -> Title:
    text = " ".join(fold(title[:MAX_TITLE]).split())
    year = _YEAR.search(text)
    text = spelling = _INVERTED.sub(r"\2 \1", _NOTE.sub("", _YEAR.sub("", text)).strip())
    text, languages = _take_names(_LANGUAGE, text)
    text, season = _take_number(_SEASON, text)
    text, part = _take_number(_PART, text)
    text, versions = _take_names(_VERSION, text)
    text = _ARTICLE.sub("", text.replace("&", " and ").strip(" :"))
    text, number = (text, None) if season else _take_number(_NUMBER, text)
    words = words_of(text) or words_of(spelling) or spelling
    head = words_of(_SUBTITLE.split(text, maxsplit=1)[0]).replace(" ", "")
    marks = season, part, number, versions, languages, int(year[1]) if year else None
    return Title(spelling.replace(" ", ""), words, head, *marks)


def _take_names(patterns: dict[str, re.Pattern[str]], text: str) -> tuple[str, frozenset[str]]:
    found = [name for name, pattern in patterns.items() if pattern.search(text)]
    for name in found:
        text = patterns[name].sub(" : ", text)
    return text, frozenset(found) if found else NOTHING


def _take_number(pattern: re.Pattern[str], text: str) -> tuple[str, int | None]:
    if not (found := pattern.search(text)):
        return text, None
    return f"{text[: found.start()]} : {text[found.end() :]}", _value(next(filter(None, found.groups())))


def _value(numeral: str) -> int:
    if numeral.isdecimal():
        return int(numeral)
    if numeral in _NAMED:
        return _NAMED[numeral]
    total = digit = 0
    for character in numeral:
        if unit := {"十": 10, "百": 100}.get(character):
            total, digit = total + (digit or 1) * unit, 0
        else:
            digit = digit * 10 + _HAN_DIGITS[character]
    return total + digit
