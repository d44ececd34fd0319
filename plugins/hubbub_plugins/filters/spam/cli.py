"""`hubbub spam`. The trainer is imported on use, as every node and `--help` load this."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from hubbub import describe_rules, rulebook_group, rules_path
from hubbub.kit import (
    Backend,
    UnreadableFile,
    backend_command,
    encoding_option,
    open_stages,
    read_stdin,
    read_text_file,
)

from .document import HAM, Document, decode_document
from .model import Model
from .rules import COLLECTION
from .thresholds import ACTIONS, Threshold

if TYPE_CHECKING:
    from .training import Advice, Example

Command = Callable[..., None]
_FILE = click.Path(path_type=Path)

spam = rulebook_group(COLLECTION, "Train spam models, and put them in force.")


def _training_options(command: Command) -> Command:
    for name, multiple, text in (
        ("--weights", False, "Lines of word<TAB>factor[<TAB>label], which multiply the odds."),
        ("--stop-words", False, "Words to ignore, one a line."),
        ("--ham", True, "Ordinary chat, a line each, with no labels. May repeat."),
    ):
        click.option(name, type=_FILE, metavar="FILE", multiple=multiple, help=text)(command)
    return click.argument("files", type=_FILE, nargs=-1, required=True)(command)


def _threshold_options(command: Command) -> Command:
    probability = click.FloatRange(0, 1, min_open=True)
    for action in reversed(ACTIONS):
        text = f"{action.title()} a line from this probability."
        click.option(f"--{action}", type=probability, metavar="P", help=text)(command)
    return command


@spam.command()
@_training_options
@click.option("--out", type=_FILE, metavar="MODEL", required=True, help="Where to write the model.")
@encoding_option
def train(
    encoding: str | None, files: Sequence[Path], ham: Sequence[Path], out: Path, **advice: Path | None
) -> None:
    """Make a model from FILES of label<TAB>text, where `ham` is the clean label. Needs no node."""
    from . import training

    if out.resolve() in {path.resolve() for path in (*files, *ham, *advice.values()) if path}:
        raise click.ClickException(f"{out}: the model would overwrite a file that it is made from")
    if out.is_dir() or not out.parent.is_dir():
        raise click.ClickException(f"{out}: --out is a file, in a folder that exists")
    examples, advised = _read_examples(files, ham, encoding), _read_advice(encoding, **advice)
    with _one_line_failure(), open_stages() as report:
        document = training.train(examples, advised, report)
    try:
        with click.open_file(out, "wb", atomic=out.is_file() or not out.exists()) as file:
            file.write(msgspec.json.encode(document) + b"\n")
    except OSError as error:
        raise click.ClickException(f"{out}: {error.strerror}") from None
    click.echo(f"Wrote {out}: {', '.join(document.labels)}, from {document.lines:,} different lines.")
    if HAM not in document.labels:
        click.echo("No line is labelled `ham`, so this model calls every line some kind of spam.", err=True)


@spam.command("eval")
@_training_options
@click.option("--model", type=_FILE, metavar="MODEL", help="Test this model, and train none.")
@click.option("--folds", type=click.IntRange(2, 20), default=5, show_default=True)
@encoding_option
def evaluate(
    encoding: str | None,
    files: Sequence[Path],
    ham: Sequence[Path],
    model: Path | None,
    folds: int,
    **advice: Path | None,
) -> None:
    """Show precision and recall on FILES, by cross-validation or for a model. Needs no node."""
    from . import display, evaluation

    if model and any(advice.values()):
        raise click.ClickException("a trained model has its own stop words and weights")
    examples, advised = _read_examples(files, ham, encoding), _read_advice(encoding, **advice)
    with _one_line_failure(), open_stages() as report:
        if model:
            outcomes = evaluation.try_model(_load(model)[1], examples, report)
        else:
            outcomes = evaluation.cross_validate(examples, folds, advised, report)
    display.show_scores(outcomes)


@spam.command()
@click.argument("file", type=_FILE, metavar="MODEL")
@click.option("--explain", is_flag=True, help="Add a column of the words that decided.")
@encoding_option
def classify(encoding: str | None, file: Path, explain: bool) -> None:
    """Print label<TAB>probability for each line of stdin. Needs no node."""
    _, model = _load(file)
    for text in read_stdin(encoding):
        judgement = model.judge(text)
        label = judgement.label
        cells = [label, f"{judgement.posterior[label]:.6f}"]
        if explain:
            cells.append(" ".join(model.deciding_words(judgement, label)))
        click.echo("\t".join(cells).encode())


@spam.command()
@click.argument("name")
@click.argument("file", type=_FILE, metavar="MODEL")
@click.option("--room", help="Apply it to this room only, or with '' to every room again.")
@click.option("--trial/--no-trial", default=None, help="Only count its hits.")
@_threshold_options
@backend_command
def push(
    backend: Backend, name: str, file: Path, room: str | None, trial: bool | None, **levels: Any
) -> None:
    """Store MODEL as the next version of NAME, for every node.

    NAME keeps its room, trial and thresholds unless an option changes them. A new one only flags.
    """
    fields = msgspec.structs.asdict(_load(file)[0])
    listed = backend.request("GET", f"/v1/{COLLECTION}")["lists"]
    current = next((stored for stored in listed if stored["name"] == name), None)
    if room is not None:
        fields["room"] = room or None
    if trial is not None:
        fields["trial"] = trial
    if any(_checked(levels).values()):
        kept = current["thresholds"] if current else []
        narrower = [each for each in kept if "room" in each or "category" in each]
        fields["thresholds"] = [Threshold(**levels), *narrower]
    method = "PATCH" if current else "PUT"
    _show(backend.request(method, rules_path(COLLECTION, name), content=msgspec.json.encode(fields)))


@spam.command()
@click.argument("name")
@click.option("--room", help="For this room. Default: any.")
@click.option("--category", help="For this category. Default: any.")
@_threshold_options
@click.option("--off", is_flag=True, help="Do nothing about such lines.")
@click.option("--clear", is_flag=True, help="Remove this threshold, so that a wider one applies.")
@backend_command
def threshold(
    backend: Backend, name: str, room: str | None, category: str | None, off: bool, clear: bool, **levels: Any
) -> None:
    """Set when the model NAME acts, or with no option show it."""
    scope = {key: value for key, value in {"room": room, "category": category}.items() if value is not None}
    choices = off + clear + any(_checked(levels).values())
    if choices > 1 or (scope and not choices):
        raise click.ClickException("give either probabilities (--flag, --hold, --reject), --off or --clear")
    path = f"{rules_path(COLLECTION, name)}/thresholds"
    if clear:
        _show(backend.request("DELETE", path, params=scope))
    elif choices:
        _show(backend.request("PUT", path, json=scope | levels))
    else:
        listed = {stored["name"]: stored for stored in backend.request("GET", f"/v1/{COLLECTION}")["lists"]}
        if name not in listed:
            raise click.ClickException(f"there is no model named {name}")
        _show(listed[name])


def _checked(levels: dict[str, Any]) -> dict[str, Any]:
    """Click's range lets `nan` through, and JSON would make it no threshold at all."""
    with _one_line_failure():
        msgspec.convert(levels, Threshold)
    return levels


def _show(stored: dict[str, Any]) -> None:
    from .display import describe_thresholds

    click.echo("\n".join([describe_rules(stored), *describe_thresholds(stored)]))


@contextmanager
def _one_line_failure() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise click.ClickException(str(error)) from None


def _load(path: Path) -> tuple[Document, Model]:
    try:
        document = decode_document("\n".join(read_text_file(path).lines).encode())
        return document, Model.from_document(document)
    except (ValueError, RecursionError) as error:
        raise UnreadableFile(path, f"not a sound model from `hubbub spam train`: {error}") from None


def _read_examples(files: Sequence[Path], ham: Sequence[Path], encoding: str | None) -> list["Example"]:
    from .reader import read_examples, read_ham

    examples = []
    for read, paths in ((read_examples, files), (read_ham, ham)):
        for path in paths:
            reading = read(path, encoding)
            examples += reading.examples
            click.echo(f"{path}: {'; '.join(reading.notes)}", err=True)
    return examples


def _read_advice(encoding: str | None, stop_words: Path | None, weights: Path | None) -> "Advice":
    from .reader import read_stop_words, read_weights
    from .training import Advice

    words, unusable = read_stop_words(stop_words, encoding) if stop_words else ([], [])
    if unusable:
        click.echo(f"{stop_words}: left out {len(unusable)} not of one word, as {unusable[0]!r}", err=True)
    return Advice(words, read_weights(weights, encoding) if weights else [])
