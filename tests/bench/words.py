"""The word filter: what it touches, its time beside obscenity's (`npm ci` first), and a large push.

python -m tests.bench.words touched CHAT LIST
python -m tests.bench.words mistaken SENTENCES LIST
python -m tests.bench.words worst CHAT LIST...
python -m tests.bench.words speed CHAT LIST...
python -m tests.bench.words memory CHAT LIST
python -m tests.bench.words push CHAT LIST...

The lists are filled up with made-up words, of letters drawn from the chat. As "near misses", the letters
also follow one another as they do there, so that most lines come close to a match.
"""

import gc
import json
import multiprocessing
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
import unicodedata
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import trio
from ahocorasick_rs import AhoCorasick

from hubbub import Edition, Message, read_text_file
from hubbub_plugins.filters.words import lexicon
from hubbub_plugins.filters.words.filter import WordFilter
from hubbub_plugins.filters.words.lists import compile_list
from hubbub_plugins.filters.words.matcher import Matcher
from hubbub_plugins.filters.words.reader import read_list
from hubbub_plugins.filters.words.skeleton import Line
from tests.harness import Node, Redis
from tests.viewers import Raw, line, masked, post, upgrade

# Each is repeated to fill a line, alone and behind MIXED, which has the line read in every way there is.
PIECES = (
    *(
        "ⅻ",
        "ⅻ ",
        "ﷺ",
        "x ",
        "a.",
        "a s ",
        "ass ",
        "a55 ",
        "@$$ ",
        "sh it ",
        "an al ",
        "f*ck ",
        "scammer ",
        "t",
        "iI1",
        "s&m",
    ),
    *(
        "sık ",
        "các ",
        "cука ",
        "赌博",
        "赌a博",
        "个性，交",
        "堵博",
        "시발점",
        "뷁",
        "시 발",
        "กูเกิล",
        "サーカス",
        "カス",
    ),
)
MIXED = "ѕ$a1赌a博 cу f*k "
HUNTED = ["xxx", "tit", "s&m", "scam*", "*coin*", "sik", "cặc", "сука", "赌博", "性交", "시발", "กู", "カス"]


def rulebook_of(words, **options):
    document = json.dumps({"words": words, **options}).encode()
    editions = [Edition("list", 1, None, False, trio.run(compile_list, document))]
    return SimpleNamespace(for_room=lambda room: editions, count=lambda *_: None)


def filled(words, chat, size, near_misses=False):
    seeded, following = random.Random(size), defaultdict(list)
    text = "".join(re.findall(r"[^\W\d_]", " ".join(chat).lower()))
    for first, second in zip(text, text[1:] + text[0], strict=True):
        following[first].append(second)
    letters = {ascii: [letter for letter in text if letter.isascii() == ascii] for ascii in (True, False)}
    chosen = set(seeded.sample(words, min(len(words), size // 3)))
    whole = "\n".join(chat).lower()
    said = {whole[start : start + length] for start in range(len(whole)) for length in range(3, 8)}
    while len(chosen) < size:
        word = seeded.choice(text)
        for _ in range(seeded.randint(4, 11) if word.isascii() else seeded.randint(2, 5)):
            word += seeded.choice(following[word[-1]] if near_misses else letters[word.isascii()])
        if word[:7] not in said:
            chosen.add(word)
    return sorted(chosen)


def touched(chat, words):
    check = WordFilter(rulebook_of(words)).check
    whole = re.compile(rf"(?<!\w)({'|'.join(map(re.escape, words))})(?!\w)", re.IGNORECASE)
    ours = [text for text in chat if check(Message(text, "show", "ana"))]
    plain = [text for text in chat if whole.search(text)]
    print(
        f"{len(ours) / len(chat):.2%} of {len(chat):,} lines; whole words alone, {len(plain) / len(chat):.2%}"
    )
    for text in sorted(set(ours) - set(plain)):
        print(f"  {text!r} -> {check(Message(text, 'show', 'ana')).text!r}")


def mistaken(sentences, words):
    def written(text):
        return unicodedata.normalize("NFKC", text).lower()

    matcher, listed, wrong = Matcher.of(words), set(map(written, words)), 0
    for text in sentences:
        masks = {written(text[start:end]) for start, end, _ in matcher.find(Line(text))}
        if masks - listed:
            wrong += 1
            print(f"  {masks - listed} in {text!r}")
    print(f"{wrong} of {len(sentences):,} have a mask over what is not a listed word as written")


def worst(chat, words):
    seeded = random.Random(0)
    texts = [(start + piece * 2000)[:2000] for piece in PIECES for start in ("", MIXED)]
    texts += [
        "".join(seeded.choices(pieces, k=2000))[:2000] for pieces in (PIECES, words, chat) for _ in range(5)
    ]
    # The most that `data` can hold by default, as one string and as hundreds.
    messages = [
        Message(text, "show", "ana", data={"a": strings})
        for text in texts
        for strings in (
            [text.encode()[:2000].decode(errors="ignore")],
            [f"{text[-4:]}{n}" for n in range(150)],
        )
    ]
    for options in ({}, {"anywhere": True}, {"homophones": True}):
        rulebook, costs = rulebook_of(filled(words, chat, 50_000) + HUNTED, **options), []
        gc.freeze()
        for message in messages:
            passes = []
            for _ in range(3):
                check, started = WordFilter(rulebook).check, time.process_time()
                check(message)
                passes.append(time.process_time() - started)
            costs.append((statistics.median(passes) * 1000, message.text[:24]))
        slowest = ", ".join(f"{cost:.1f} for {text!r}" for cost, text in sorted(costs)[:-5:-1])
        print(f"{options}: a median of {statistics.median(cost for cost, _ in costs):.1f} ms; {slowest}")


def speed(chat, words):
    messages = [Message(text, "show", "ana", "Ana") for text in chat]
    books = {f"{size:,} words": rulebook_of(filled(words, chat, size)) for size in (5000, 50_000, 500_000)}
    books["50,000 near misses"] = rulebook_of(filled(words, chat, 50_000, near_misses=True))
    gc.freeze()
    runs = defaultdict(list)
    for _ in range(5):
        script = Path(__file__).with_name("obscenity.cjs")
        runs["obscenity"].append(
            float(subprocess.check_output(["node", script], input=json.dumps(chat).encode()))
        )
        for name, rulebook in books.items():
            passes = []
            for _ in range(2):
                check, started = WordFilter(rulebook).check, time.process_time()  # remembering nothing yet
                hits = sum(check(message) is not None for message in messages)
                passes.append((time.process_time() - started) / len(chat) * 1e6)
            runs[f"{name}, touching {hits / len(chat):.1%}"].append(min(passes))
    print(f"{len(set(chat)) / len(chat):.0%} of the lines are distinct")
    for name, times in runs.items():
        print(f"{name}: {statistics.median(times):.1f} µs a line")


def memory(chat, words):
    lexicon.load()  # fills the cache
    with tempfile.TemporaryDirectory() as folder, ExitStack() as cleanup:
        node = Node(Path(folder)).start()
        cleanup.callback(node.kill)

        def resident():
            for text in chat[:: len(chat) // 500]:
                node.api.post("/v1/word-preview", json={"text": text}).raise_for_status()
            status = Path(f"/proc/{node.process.pid}/status").read_text()
            return int(re.search(r"VmRSS:\s*(\d+)", status)[1]) * 1024 / 1e6

        # The first entry of the audit log, whatever it is for, loads the database's libraries.
        node.api.put("/v1/bans/someone", json={}).raise_for_status()
        time.sleep(15)
        before = resident()
        node.api.put("/v1/words/list", json={"words": words}).raise_for_status()
        print(f"{before:.1f} MB with no list, and {resident() - before:.1f} MB more with {len(words)} words")


def push(chat, words):
    words = filled(words, chat, 100_000)
    builds = []
    for _ in range(3):
        started = time.perf_counter()
        AhoCorasick(words)
        builds.append(time.perf_counter() - started)
    print(f"One plain ahocorasick-rs build: {statistics.median(builds) * 1000:.0f} ms")
    with tempfile.TemporaryDirectory() as folder, ExitStack() as cleanup:
        store = Redis(Path(folder, "store"))
        first, second = (Node(Path(folder, name), store__url=store.url) for name in "ab")
        for process in (store, first, second):
            cleanup.callback(process.start().kill)
        with Talker(first, chat) as one, Talker(second, chat) as other:
            time.sleep(1.5)
        print(f"With no push, the longest waits are {one.worst * 1000:.0f} and {other.worst * 1000:.0f} ms")
        for number in range(5):
            body = json.dumps({"words": [*words, f"marker{number}"]}, ensure_ascii=False).encode()
            with Talker(first, chat) as one, Talker(second, chat) as other:
                started = time.monotonic()
                first.api.put("/v1/words/list", content=body).raise_for_status()
                answered = time.monotonic()
                while "*" not in post(second, second.token("ana"), line("show", f"marker{number}"))["text"]:
                    time.sleep(0.03)
                enforced = time.monotonic()
            print(
                f"Answered in {answered - started:.2f} s, elsewhere {enforced - answered:.2f} s later. "
                f"Longest waits for a pong: {one.worst * 1000:.0f} and {other.worst * 1000:.0f} ms"
            )


class Talker(multiprocessing.Process):
    """Sends some 100 lines a second, and pings in between: no stall is longer than the longest wait."""

    def __init__(self, node, chat):
        super().__init__()
        self.socket = Raw(node.port, upgrade(f"/v1/ws?room=busy&token={node.token('bo', roles=['vip'])}"))
        self.socket.head()
        self.chat, self.longest, self.done = chat, multiprocessing.Value("d"), multiprocessing.Event()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.done.set()
        self.join()
        self.socket.__exit__()
        self.worst = self.longest.value

    def run(self):
        with self.socket as socket:
            due = 0
            while not self.done.is_set():
                if (started := time.perf_counter()) > due:
                    socket.send(masked(json.dumps(line("busy", random.choice(self.chat))).encode()))
                    due = started + 0.01
                socket.send(masked(b"", 0x89))
                while socket.message()[0] != 0xA:
                    pass
                self.longest.value = max(self.longest.value, time.perf_counter() - started)
                time.sleep(0.002)


if __name__ == "__main__":
    command, chat_file, *list_files = sys.argv[1:]
    listed = [word for name in list_files for word in read_list(read_text_file(Path(name))).words]
    lines = [text for text in read_text_file(Path(chat_file)).lines if text.strip()]
    commands = touched, mistaken, worst, speed, memory, push
    {each.__name__: each for each in commands}[command](lines, listed)
