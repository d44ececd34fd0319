"""How much real chat is flagged, how many planted pastes are caught, and what a line costs.

python -m tests.bench.floods CHAT_FILE SPAM_TSV
"""

import random
import string
import sys
import time
import tracemalloc
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

from prometheus_client import CollectorRegistry

from hubbub import Message, read_text_file
from hubbub_plugins.filters.floods import make_filter
from hubbub_plugins.filters.floods.detector import Detector
from hubbub_plugins.filters.floods.settings import Settings

USERS = 2000
PASTES = 200
COPIES = 10


def letters(pick, count):
    return "".join(pick.choices(string.ascii_lowercase, k=count))


def sprinkle(pick, text, noise, share):
    return "".join(each + pick.choice(noise) * (pick.random() < share) for each in text)


MUTATIONS = {
    "unchanged": lambda pick, text: text,
    "symbols": lambda pick, text: sprinkle(pick, text, " .*~\u200b🔥", 0.2),
    "digits": lambda pick, text: "".join(pick.choice(string.digits) if c.isdigit() else c for c in text),
    "suffix": lambda pick, text: f"{text} {letters(pick, 6)}",
    "letters": lambda pick, text: sprinkle(pick, text, string.ascii_lowercase, 0.1),
}


def all_mutations(pick, text):
    for mutate in MUTATIONS.values():
        text = mutate(pick, text)
    return text


def as_chat(lines, pace):
    """In file order at an even pace, from users of whom the nth speaks 1/n as much as the first."""
    users = random.Random(0).choices(range(USERS), [1 / (n + 1) for n in range(USERS)], k=len(lines))
    return [(n / pace, Message(text, "room", f"u{users[n]}"), False) for n, text in enumerate(lines)]


def replay(timeline):
    detector = Detector(Settings(), lambda finding: None)
    for now, message, counts in sorted(timeline, key=lambda entry: entry[0]):
        yield counts, detector.observe(message, now)


def caught(chat, pastes, mutate, crowd):
    """Of the copies from the one that reaches the threshold on. A copy comes every 2 s."""
    pick, planted, settings = random.Random(1), [], Settings()
    threshold = settings.crowd if crowd else settings.repeats
    for number, paste in enumerate(pastes):
        start = pick.uniform(0, chat[-1][0])
        for copy in range(COPIES):
            message = Message(mutate(pick, paste), "room", f"bot{number}-{copy * crowd}")
            planted.append((start + 2 * copy, message, copy + 1 >= threshold))
    verdicts = [kind for counts, kind in replay(chat + planted) if counts]
    return sum(map(bool, verdicts)) / len(verdicts)


def new_filter():
    return make_filter({}, SimpleNamespace(metrics=CollectorRegistry()))


def microseconds(messages):
    """Processor time for the whole filter, in the best of three passes."""
    passes = []
    for _ in range(3):
        check, started = new_filter(), time.process_time()
        for message in messages:
            check(message)
        passes.append(time.process_time() - started)
    return f"{min(passes) / len(messages) * 1e6:.1f} µs"


def main(chat_path, spam_path):
    lines = read_text_file(chat_path).lines
    rows = (row.split("\t", 1) for row in read_text_file(spam_path).lines)
    pick = random.Random(0)
    pastes = pick.sample(sorted({text for label, text in rows if label != "ham"}), PASTES)
    for pace in (2, 20, 200):
        kinds = Counter(kind for _, kind in replay(as_chat(lines, pace)) if kind)
        print(f"{pace} lines/s: {kinds.total() / len(lines):.2%} flagged, {dict(kinds)}")
    chat = as_chat(lines, 20)
    for name, mutate in (MUTATIONS | {"all four": all_mutations}).items():
        one, many = (caught(chat, pastes, mutate, crowd) for crowd in (False, True))
        print(f"{name}: {one:.1%} caught from one user, {many:.1%} from a crowd")
    print("chat:", microseconds([message for _, message, _ in chat]))
    paste = "cheap followers and viewers at our little shop"
    for name, texts in {
        "one sender, a counter": [f"{paste} {n}" for n in range(10_000)],
        "one sender, random suffix": [f"{paste} {letters(pick, 6)}" for _ in range(10_000)],
        "unlike lines of 50 letters": [letters(pick, 50) for _ in range(10_000)],
        "unlike lines of 2,000 letters": [letters(pick, 2000) for _ in range(500)],
    }.items():
        print(f"{name}:", microseconds([Message(text, "room", "bot") for text in texts]))
    check, texts = new_filter(), [letters(pick, 256) for _ in range(12_000)]
    tracemalloc.start()
    for number, text in enumerate(texts):
        check(Message(text, "room", f"user{number}"))
    print(f"peak memory, {len(texts):,} unlike lines: {tracemalloc.get_traced_memory()[1] / 1e6:.1f} MB")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
