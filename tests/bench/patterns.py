"""What the ready-made rules touch, what a line costs, and how long a push holds the loop.

python -m tests.bench.patterns FILE...      chat, a line each, or label<TAB>text if it ends in .tsv
"""

import random
import sys
import time
from collections import defaultdict
from pathlib import Path
from typing import get_args

import msgspec
import trio

from hubbub import read_text_file
from hubbub_plugins.filters.patterns.expressions import MAX_PATTERNS
from hubbub_plugins.filters.patterns.ready import ReadyRule
from hubbub_plugins.filters.patterns.sets import Document, PatternSet, compile_document

READY = list(get_args(ReadyRule))
DISGUISES = {
    "full width": lambda text: "".join(chr(ord(c) + 0xFEE0) if "!" <= c <= "~" else c for c in text),
    "invisible": "\u200b".join,
}


def microseconds(rules, lines):
    """Processor time a line, in the best of three passes."""
    passes = []
    for _ in range(3):
        started = time.process_time()
        for text in lines:
            rules.find(text)
        passes.append(time.process_time() - started)
    return min(passes) / len(lines) * 1e6


def full_set(seed):
    pick = random.Random(seed)
    words = ("".join(pick.choices("abcdefghijklmnopqrstuvwxyz", k=6)) for _ in range(MAX_PATTERNS))
    return Document(patterns=[rf"{word}\s*\d{{2,6}}" for word in words])


def groups_of(path):
    groups = defaultdict(list)
    for row in read_text_file(path).lines:
        label, text = row.split("\t", 1) if path.suffix == ".tsv" else ("", row)
        groups[f"{path.name} {label}"].append(text)
    return sorted(groups.items())


async def longest_stall(document):
    stalls = []

    async def tick():
        while True:
            before = time.perf_counter()
            await trio.sleep(0.001)
            stalls.append(time.perf_counter() - before)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(tick)
        started = time.perf_counter()
        await compile_document(msgspec.json.encode(document))
        took = time.perf_counter() - started
        await trio.sleep(0.002)
        nursery.cancel_scope.cancel()
    return f"took {took * 1e3:.0f} ms; longest gap of a 1 ms timer {max(stalls) * 1e3:.1f} ms"


def main(paths):
    print(
        "first push of a full set:",
        trio.run(longest_stall, msgspec.structs.replace(full_set(0), ready=READY)),
    )
    ready, full = PatternSet(Document(ready=READY)), PatternSet(full_set(1))
    for path in paths:
        for name, lines in groups_of(path):
            hits = [{rule for rule, _ in ready.find(text)} for text in lines]
            touched = [text for text, rules in zip(lines, hits, strict=True) if rules]
            print(
                f"{name}: {len(lines)} lines,", {rule: sum(rule in each for each in hits) for rule in READY}
            )
            for disguise, apply in DISGUISES.items():
                print(
                    f"  {disguise}: {sum(bool(ready.find(apply(text))) for text in touched)}/{len(touched)}",
                    end="",
                )
            print(f"  µs: ready {microseconds(ready, lines):.1f}, full set {microseconds(full, lines):.1f}")
    costly = PatternSet(Document(patterns=[r"a.*z|a"]))
    explosive = PatternSet(Document(patterns=[rf"a[ab]{{{900 + n}}}c" for n in range(10)]))
    noise = "".join(random.Random(0).choices("ab", k=8000))
    for name, rules, text in [
        *((f"ready on {unit!r}", ready, unit * 8000) for unit in ("a.", "a-", "1 ", "一", "qq", "ﷺ.")),
        ("a.*z|a", costly, "a" * 8000),
        ("10 of a[ab]{900}c", explosive, noise),
    ]:
        costs = [f"{microseconds(rules, [text[:size]]) / 1000:.1f}" for size in (2000, 8000)]
        print(f"{name}: ms at 2,000 and 8,000 characters: {costs}")


if __name__ == "__main__":
    main(map(Path, sys.argv[1:]))
