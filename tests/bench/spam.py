"""The spam model against scikit-learn on the same folds, what it makes of ordinary chat, and its cost.

python -m tests.bench.spam f1|chat|cost DATA

DATA holds spam/*.tsv (label<TAB>text) and chat/*.txt (ordinary lines). `f1` needs the `bench` group.
"""

import gc
import sys
import time
import tracemalloc
from pathlib import Path

import msgspec
import trio

from hubbub import read_text_file
from hubbub_plugins.filters.spam.evaluation import try_model
from hubbub_plugins.filters.spam.model import Model
from hubbub_plugins.filters.spam.reader import read_examples
from hubbub_plugins.filters.spam.rules import compile_rules
from hubbub_plugins.filters.spam.training import Example, train

THRESHOLDS = (0.5, 0.9, 0.99, 0.999)


def baselines():
    import rjieba
    from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
    from sklearn.naive_bayes import MultinomialNB
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC

    words = {
        "tokenizer": lambda text: [word for word in rjieba.cut(text) if word.strip()],
        "token_pattern": None,
    }
    characters = {"analyzer": "char", "ngram_range": (1, 3)}
    return {
        "NB words": make_pipeline(CountVectorizer(**words), MultinomialNB()),
        "NB characters": make_pipeline(CountVectorizer(**characters), MultinomialNB()),
        "SVC words": make_pipeline(TfidfVectorizer(**words, sublinear_tf=True), LinearSVC()),
        "SVC characters": make_pipeline(TfidfVectorizer(**characters, sublinear_tf=True), LinearSVC()),
    }


def f1(examples, chats):
    from sklearn.metrics import f1_score
    from sklearn.model_selection import StratifiedKFold, cross_val_predict

    labels, texts = map(list, zip(*examples, strict=True))
    # Another seed than the one that the model's constants were chosen on.
    folds = list(StratifiedKFold(5, shuffle=True, random_state=1).split(texts, labels))
    outcomes = {}
    for seen, unseen in folds:
        model = Model.from_document(train(examples[index] for index in seen))
        outcomes.update(zip(unseen, try_model(model, [examples[index] for index in unseen]), strict=True))
    guesses = {"ours": [outcomes[index].label for index in range(len(examples))]}
    guesses |= {name: cross_val_predict(each, texts, labels, cv=folds) for name, each in baselines().items()}
    categories = sorted(set(labels) - {"ham"})
    for name, guessed in guesses.items():
        print(f"  {name}: F1 {f1_score(labels, guessed, labels=categories, average='macro'):.4f}")
    for threshold in THRESHOLDS:
        sure = [each for each in outcomes.values() if each.label != "ham" and each.probability >= threshold]
        right = sum(each.label == each.truth for each in sure)
        recall = right / sum(label != "ham" for label in labels)
        print(f"  from {threshold}: precision {right / (len(sure) or 1):.3f}, recall {recall:.3f}")


def chat(examples, chats):
    if not any(label == "ham" for label, _ in examples):
        return
    earlier = [Example("ham", text) for lines in chats.values() for text in lines[: len(lines) // 2]]
    for title, clean in (("alone", []), ("with each chat's first half as ham", earlier)):
        model = Model.from_document(train(examples + clean))
        for name, lines in chats.items():
            spam = [1 - model.judge(text).posterior["ham"] for text in lines[len(lines) // 2 :]]
            shares = (f"{least}: {sum(p >= least for p in spam) / len(spam):.2%}" for least in THRESHOLDS)
            print(f"  {title}, second half of {name}: {', '.join(shares)}")


class LongestStep(trio.abc.Instrument):
    longest = 0

    def before_task_step(self, task):
        self.began = time.thread_time()

    def after_task_step(self, task):
        self.longest = max(self.longest, time.thread_time() - self.began)


def cost(examples, chats):
    """In CPU time, which other work on the machine disturbs less."""
    began = time.process_time()
    content = msgspec.json.encode(train(examples))
    print(f"  trained in {time.process_time() - began:.1f} s, {len(content) / 1e6:.1f} MB of JSON")
    gc.freeze()  # as a node does; a collection would otherwise walk the training lines too
    trio.run(compile_rules, content, instruments=[steps := LongestStep()])
    tracemalloc.start()
    rules = trio.run(compile_rules, content)
    memory = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    print(f"  {memory / 1e6:.0f} MB on a node; loading holds the loop {steps.longest * 1000:.1f} ms at most")
    texts = [text for _, text in examples]
    longest = [" ".join(texts[start:][:200])[:2000] for start in range(0, 1000, 20)]
    for name, lines in (chats | {"its own lines": texts, "2,000 characters": longest}).items():
        for _ in range(2):  # the first round fills the folding table
            began = time.process_time()
            for text in lines:
                rules.policy.decide("show", rules.model.judge(text).posterior)
        print(f"  {name}: {(time.process_time() - began) / len(lines) * 1e6:.0f} µs a line")
    judgements = [rules.model.judge(text) for text in longest]
    began = time.process_time()
    for judgement in judgements:
        rules.model.deciding_words(judgement, judgement.label)
    print(
        f"  deciding words of 2,000 characters: {(time.process_time() - began) / len(longest) * 1e6:.0f} µs"
    )


def main(measure, data):
    chats = {path.stem: read_text_file(path).lines for path in sorted(data.glob("chat/*.txt"))}
    for path in sorted(data.glob("spam/*.tsv")):
        print(path.stem, flush=True)
        measure(read_examples(path).examples, chats)


if __name__ == "__main__":
    main({"f1": f1, "chat": chat, "cost": cost}[sys.argv[1]], Path(sys.argv[2]))
