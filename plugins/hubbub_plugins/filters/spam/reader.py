"""Training files, stop words and word weights, as people save them."""

import re
import unicodedata
from collections import Counter
from functools import partial
from pathlib import Path
from typing import NamedTuple

import click

from hubbub.kit import (
    TableRow,
    UnreadableFile,
    find_headers,
    is_json,
    read_json_list,
    read_table,
    read_text_file,
    without_total,
)

from .document import HAM, LABEL, MAX_FACTOR, MAX_LABELS, MAX_LISTED, MAX_TERM, Weight
from .features import MAX_WORD, Segmenter, fold, han_runs
from .training import Example

_LABEL_HEADS = "label labels class category type tag target v1 标签 类别 分类 类型"
_TEXT_HEADS = "text texts message messages msg content comment body sms line v2 文本 内容 短信 消息 弹幕 评论"
_WORD_HEADS = "word words stopword stopwords term terms 词 词语 停用词"
_NAME_THEM = "add a header that names the columns `label` and `text`"
_SEPARATORS = {"\t": "tabs", ",": "commas", ";": "semicolons", "|": "bars", "，": "full-width commas"}
_MAX_TITLE_ROWS = 10
_ENOUGH_TO_TELL = 20


class Reading(NamedTuple):
    examples: list[Example]
    notes: list[str]
    """How the file was understood, and what was left out."""


class _Layout(NamedTuple):
    label: int = 0
    text: int = 1
    width: int = 2
    header: TableRow | None = None


def clean_label(cell: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", cell).casefold().split()).strip("\"'")


def read_examples(path: Path, encoding: str | None = None) -> Reading:
    """Raises UnreadableFile, which names the line."""
    rows, separator, encoding = read_table(path, encoding=encoding)
    if not rows:
        raise UnreadableFile(path, "there are no lines in it")
    layout, start = _find_layout(rows)
    if not layout.header and separator == "\t" and rows[1:] and all(row.cells[2:] for row in rows[start:]):
        raise UnreadableFile(
            path, f"line {rows[start].number} and the rest have over two columns; {_NAME_THEM}"
        )
    notes = [f"line {row.number} was taken for a title or header" for row in rows[:start]]
    if layout.header:
        rows = without_total(rows, layout.width, notes.append)
    examples, first_lines = [], dict[str, int]()
    labels = {clean_label(row.cells[0]) for row in rows[start:] if row.cells[1:]}
    for row in rows[start:]:
        if layout.header and row.cells == layout.header.cells:
            continue
        if len(row.cells) == 1 and clean_label(row.cells[0]) not in labels:
            raise UnreadableFile(path, f"line {row.number} is not label<TAB>text: {row.cells[0][:40]!r}")
        example = _example(path, row, layout, separator)
        if not example.text:
            continue
        first_lines.setdefault(example.label, row.number)
        examples.append(example)
        if len(first_lines) > MAX_LABELS:
            raise UnreadableFile(
                path, f"line {row.number} brings label number {MAX_LABELS + 1}; {_NAME_THEM}"
            )
    counts = Counter(example.label for example in examples)
    notes += _review_labels(path, counts, first_lines)
    tally = ", ".join(f"{count:,} {label}" for label, count in counts.most_common())
    return Reading(examples, [f"{tally} ({encoding}, {_SEPARATORS[separator]})", *notes])


def _review_labels(path: Path, counts: Counter[str], first_lines: dict[str, int]) -> list[str]:
    if not counts:
        raise UnreadableFile(path, "no line has both a label and a text")
    if counts.total() < _ENOUGH_TO_TELL:
        return []
    if 2 * len(counts) > counts.total():
        raise UnreadableFile(path, f"most lines have a label of their own; {_NAME_THEM}")
    lone = (label for label, count in counts.items() if count == 1)
    return [f"line {first_lines[label]} is the only {label!r}; is it a mistake?" for label in lone]


def read_ham(path: Path, encoding: str | None = None) -> Reading:
    file = read_text_file(path, encoding=encoding)
    lines = read_json_list(file, _TEXT_HEADS.split()) if is_json(file) else file.lines
    examples = [Example(HAM, line) for line in lines if line.strip()]
    return Reading(examples, [f"{len(examples):,} {HAM} ({file.encoding})"])


def _find_layout(rows: list[TableRow]) -> tuple[_Layout, int]:
    """Returns the columns, and the index of the first row of data."""
    for row, [label, text], above, below in find_headers(rows, _LABEL_HEADS.split(), _TEXT_HEADS.split()):
        # A header that follows data comes from joining two files.
        later = {clean_label(each.cells[0]) for each in below}
        joined = any(each.cells[1:] and clean_label(each.cells[0]) in later for each in above)
        return _Layout(label, text, len(row.cells), row), 0 if joined else len(above) + 1
    return _guess_layout(rows)


def _guess_layout(rows: list[TableRow]) -> tuple[_Layout, int]:
    start = next((index for index, row in enumerate(rows[:_MAX_TITLE_ROWS]) if row.cells[1:]), 0)
    if len(rows) < _ENOUGH_TO_TELL:
        return _Layout(), start
    firsts, lasts = (Counter(clean_label(row.cells[at]) for row in rows[start:]) for at in (0, -1))
    swapped = 2 * len(firsts) > len(rows) > 4 * len(lasts) and all(len(row.cells) <= 2 for row in rows)
    layout, labels = (_Layout(label=1, text=0), lasts) if swapped else (_Layout(), firsts)
    # A header in unknown words shows as a first label that never comes again.
    first = clean_label(rows[start].cells[-1 if swapped else 0])
    return layout, start + (labels[first] == 1 and first not in (HAM, "spam"))


def _example(path: Path, row: TableRow, layout: _Layout, separator: str) -> Example:
    cells = row.cells + [""] * (layout.width - len(row.cells))
    if layout.text == layout.width - 1:
        text = separator.join(cells[layout.text :])
    elif len(cells) == layout.width:
        text = cells[layout.text]
    else:
        raise UnreadableFile(
            path, f"line {row.number} has more cells than the header; put its text in quotes"
        )
    label = clean_label(cells[layout.label])
    if not label:
        raise UnreadableFile(path, f"line {row.number} has no label")
    if not re.fullmatch(LABEL, label):
        raise UnreadableFile(
            path, f"line {row.number}: {label[:40]!r} is not a label of 1-40 letters or digits"
        )
    return Example(label, text.strip())


def read_stop_words(path: Path, encoding: str | None = None) -> tuple[list[str], list[str]]:
    """Returns the words, folded, and the entries that are not one word and so can never match."""
    file = read_text_file(path, encoding=encoding)
    # A plain list of stop words often starts with punctuation, a bracket on each line.
    is_array = is_json(file) and any(line.count('"') > 1 for line in file.lines)
    entries = (
        fold(entry)
        for line in (read_json_list(file, _WORD_HEADS.split()) if is_array else file.lines)
        if not line.startswith("# ")
        for entry in (re.split("[\t,;|，、]", line) if len(line.strip()) > 1 else [line])
    )
    words, unusable = list[str](), list[str]()
    for entry in sorted(set(entries) - {""}):
        is_word = han_runs(entry) == [entry] or Segmenter().split(entry) == [entry]
        (words if is_word and len(entry) <= MAX_WORD else unusable).append(entry)
    if len(words) > MAX_LISTED:
        raise UnreadableFile(path, f"it has {len(words):,} stop words, and the most is {MAX_LISTED:,}")
    return words, unusable


def read_weights(path: Path, encoding: str | None = None) -> list[Weight]:
    """Reads `word<TAB>factor`, and perhaps `<TAB>label`."""
    weights: dict[tuple[str, str | None], Weight] = {}
    for number, cells in _rows_of_weights(read_table(path, encoding=encoding).rows):
        try:
            weight = _weight(cells if cells[1:] else cells[0].rsplit(maxsplit=1))
        except ValueError as error:
            raise UnreadableFile(path, f"line {number}: {error}") from None
        if weights.setdefault((weight.word, weight.label), weight) != weight:
            raise UnreadableFile(path, f"line {number} gives {weight.word!r} a second weight")
    if len(weights) > MAX_LISTED:
        raise UnreadableFile(path, f"it has {len(weights):,} weights, and the most is {MAX_LISTED:,}")
    return list(weights.values())


def _rows_of_weights(rows: list[TableRow]) -> list[TableRow]:
    """Puts the cells in the order word, factor, label, if a header gives another."""
    note = partial(click.echo, err=True)
    if header := next(find_headers(rows, _WORD_HEADS.split(), ["factor", "weight", "权重"]), None):
        label = next(find_headers([header.row], _LABEL_HEADS.split()), None)
        is_usual = header.columns == [0, 1] and len(header.row.cells) <= 3
        columns = header.columns + (label.columns if label else [2] if is_usual else [])
        return [
            TableRow(number, [cells[column] for column in columns if column < len(cells)])
            for number, cells in without_total(header.below, len(header.row.cells), note)
        ]
    # The word `word` may have a weight too.
    header = next(find_headers(rows, _WORD_HEADS.split(), within=1), None)
    if header and not re.search(r"\d", "".join(header.row.cells)):
        return without_total(header.below, len(header.row.cells), note)
    return rows


def _weight(cells: list[str]) -> Weight:
    if len(cells) not in (2, 3):
        raise ValueError("expected word<TAB>factor, and perhaps <TAB>label")
    if not 0 < len(word := fold(cells[0])) <= MAX_TERM:
        raise ValueError(f"a word has 1-{MAX_TERM} characters")
    try:
        factor = float(cells[1])
    except ValueError:
        raise ValueError(f"{cells[1][:40]!r} is not a number such as 20 or 0.5") from None
    if not 1 / MAX_FACTOR <= factor <= MAX_FACTOR:
        raise ValueError("a factor is from 1e-9 to 1e9; to ignore a word, make it a stop word")
    return Weight(word, factor, clean_label("".join(cells[2:])) or None)
