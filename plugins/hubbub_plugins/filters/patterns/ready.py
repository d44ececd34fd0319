"""Ready-made rules for links, phone numbers, and QQ and WeChat ids.

They need lookaround, so they use `re`. To stay linear, a repeat that a failure can follow must be bounded.
"""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Literal

from hubbub import LATIN, Folding, Span

from .spans import Hit, unfold

ReadyRule = Literal["links", "phones", "qq", "wechat"]

_NUMERALS = ("零〇洞", "一壹幺", "二贰两", "三叁", "四肆", "五伍", "六陆", "七柒", "八捌", "九玖")
_CHINESE_DIGITS = {ord(numeral): str(value) for value, group in enumerate(_NUMERALS) for numeral in group}


def _undisguise(character: str) -> str:
    if unicodedata.category(character) == "No":
        value = unicodedata.numeric(character, -1)
        if value in range(10):
            return str(int(value))
    return "+" if character == "➕" else LATIN[ord(character)]


_UNDISGUISED = Folding(_undisguise)

_LABEL = r"[a-z0-9][a-z0-9-]{0,62}+"
_PATH = r"[!#-;=?-~]"
_SPELT_DOT = r"(?: ?[(\[{](?:\.|dot|点)[)\]}] ?| dot | ?[点。·] ?| \. )"
_DOMAINS = "com|net|org|cn|info|biz|xyz|io|ru|tv|cc|vip|edu|gov|uk|tk|icu"
# Also words, as in "sorry.to be fair", so they count only before a path.
_WORDLIKE_DOMAINS = "[a-z]{2}|app|bet|club|dev|fun|link|live|online|shop|site|store|top|win"
_LINK = rf"""(?x)
    (?:h[tx]{{2}}ps?|ftp)\ ?:\ ?//\ ?{_PATH}+
  | (?<![a-z0-9])(?:
        www\.(?!w+\b){_LABEL}\.[a-z]{_PATH}+
      | (?:[0-9]{{1,3}}\.){{3}}[0-9]{{1,3}}(?::[0-9]{{2}}|/[a-z]){_PATH}*
      | (?:{_LABEL}\.){{1,6}}(?:(?:{_DOMAINS})(?![a-z0-9])(?:\.[a-z]{{2}}\b)?(?:[/:?]{_PATH}+)?
                              |(?:{_WORDLIKE_DOMAINS})/{_PATH}+)
      | (?!(?:the|a)\ dot)(?:{_LABEL}(?:\.|(?-x:{_SPELT_DOT}))){{0,3}}{_LABEL}
        (?:(?-x:{_SPELT_DOT})(?:com|net|org|cn|xyz|vip)|(?:\.\ |\ \.)com|\ ?\.\ ?c\ o\ m)
        (?![a-z0-9])(?:/{_PATH}+)?
    )"""
_LINK_HINT = r"[./点。·]|dot"

_NOISE = r"(?:[^\w+]|_){0,3}+"
_DASH = r"[-. ()]{0,2}+"
_PHONE = rf"""(?x)(?=[0-9+(])(?<![0-9])(?:
        (?:(?:\+|00)?86{_DASH})?1{_NOISE}[3-9](?:{_NOISE}[0-9]){{9}}
      | \+[1-9](?:{_DASH}[0-9]){{8,14}}
      | (?<![0-9][.,:/-])(?:
            (?:\((?=[0-9]{{3,5}}\)))?0[1-9](?:{_DASH}[0-9]){{8,10}}
          | [48]00(?:-?[0-9]){{7}}
          | (?:1[-. ])?(?:\([2-9][0-9]{{2}}\)\ ?|[2-9][0-9]{{2}}[-. ])[2-9][0-9]{{2}}[-. ][0-9]{{4}}
    ))(?![0-9])"""
_NOT_A_PHONE = (
    r"[0-9]{1,3}(?:[,.][0-9]{3})+$"  # an amount
    r"|(?:[0-9]{1,3}00 ){2}"  # round numbers in a row
    r"|[0-9]{1,2}[-./][0-9]{1,2}[-./](?:19|20)[0-9]{2}\b"  # a date
    r"|[0-9]{2}:[0-9]{2}\b"  # a time
    r"|0\W*1\W*2\W*3\W*4\W*5"  # counting
)

_NUMBER = rf"[1-9](?:{_NOISE}[0-9]){{4,10}}(?![0-9])"
_FILLER = r"(?:[\W_]|[号码群是为我搜索帐账]|\b(?:id|is|me|at|no|number|group)\b){0,8}+"
_QQ = rf"""(?x)(?=[q扣抠企加进群裙+])
    (?:(?<![a-z])q{_NOISE}q|[扣抠]{_NOISE}[扣抠]|企鹅(?=[号群:])|[加+]\ ?[q扣]|(?<![a-z])q(?=[号群])
      |[加进][群裙]|[群裙]号)
    {_FILLER}(?P<id>{_NUMBER})"""
_WECHAT = rf"""(?x)(?=[微薇威徽维vw加+])(?:
    (?P<wxid>wxid_[a-z0-9]{{6,20}})
  | (?P<cue>
      (?:[微薇威徽维v]{_NOISE}[信芯]|[加+]\ ?(?:vx|wx|[微薇]信?|v(?![a-z]))
        |(?<![a-z])(?:v{_NOISE}x|(?:w{_NOISE}x|wei\ ?xin|we\ ?chat)(?![a-z])))
      {_FILLER})
    (?P<id>[a-z][-_a-z0-9]{{5,19}}(?![-_a-z0-9])|[a-z](?:[ .][-_a-z0-9]){{5,19}}(?![a-z0-9])|{_NUMBER}))"""

# Compiled on first use, since every command imports this module.
_compiled = cache(re.compile)


def _is_varied(number: str) -> bool:
    """Unlike 2333333 and 5555555, which are laughter and tears."""
    return len(set(filter(str.isdigit, number))) > 2


def _links(text: str) -> Iterator[Span]:
    if _compiled(_LINK_HINT).search(text):
        for match in _compiled(_LINK).finditer(text):
            yield match.start(), match.start() + len(match[0].rstrip(".,;:!?)]}'"))


def _phones(text: str) -> Iterator[Span]:
    for match in _compiled(_PHONE).finditer(text):
        if _is_varied(match[0]) and not _compiled(_NOT_A_PHONE).match(match[0]):
            yield match.span()


def _qq(text: str) -> Iterator[Span]:
    return (match.span("id") for match in _compiled(_QQ).finditer(text) if _is_varied(match["id"]))


def _wechat(text: str) -> Iterator[Span]:
    for match in _compiled(_WECHAT).finditer(text):
        if match["wxid"]:
            yield match.span()
        elif _is_wechat_id(match["id"], match["cue"]):
            yield match.span("id")


def _is_wechat_id(found: str, cue: str) -> bool:
    if found[0].isdigit():
        return _is_varied(found)
    # A plain word, as in "wechat payments", counts only if it is announced as an id.
    return not found.replace("-", "").isalpha() or any(sign in cue for sign in (":", "号", "加", "+", "id"))


_FINDERS: dict[ReadyRule, Callable[[str], Iterator[Span]]] = {
    "links": _links,
    "phones": _phones,
    "qq": _qq,
    "wechat": _wechat,
}


def prepare_ready(rules: Sequence[ReadyRule]) -> None:
    """Compiles them now, so that no line waits for it."""
    find_ready(rules, "預 139 0246 8135.")  # reaches every expression, and the tables for Chinese


def find_ready(rules: Sequence[ReadyRule], text: str) -> list[Hit]:
    folded = _UNDISGUISED.apply(text)
    numeric = folded if folded.isascii() else folded.translate(_CHINESE_DIGITS)
    hits: list[Hit] = []
    for rule in rules:
        spans = set(_FINDERS[rule](folded))
        if rule != "links" and numeric != folded:
            # One numeral beside a whole number is a word, as in 12345678一起玩.
            spans |= {
                (start, end)
                for start, end in _FINDERS[rule](numeric)
                if (start, end - 1) not in spans and (start + 1, end) not in spans
            }
        hits += ((rule, span) for span in spans)
    return unfold(hits, _UNDISGUISED, text)
