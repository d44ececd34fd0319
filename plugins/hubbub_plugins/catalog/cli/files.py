"""The commands that work on files of records, with no node."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import combinations
from pathlib import Path

import click
import msgspec

from hubbub.kit import UnreadableFile, encoding_option, read_table, tracked

from ..match.linking import Linker, Pair, candidate_pairs
from ..match.profiles import Profile, profile_of
from ..records import Key, read_objects, to_key, to_record
from ..settings import load_model, require_extra
from .display import FILE, complain, say, show_explanation

LABELS = dict.fromkeys(["", "1", "true", "yes"], True) | dict.fromkeys(["0", "false", "no"], False)

_weights = click.option("--weights", type=FILE, help="From `hubbub catalog learn`.")


@contextmanager
def _without_collector() -> Iterator[None]:
    """It would go through all that has been read, again and again, and free nothing."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


@click.command()
@click.argument("file", type=FILE)
@_weights
@click.option("--why", nargs=4, metavar="SITE ID SITE ID", help="Explain this one pair instead.")
@encoding_option
@_without_collector()
def match(
    encoding: str | None, file: Path, weights: Path | None, why: tuple[str, str, str, str] | None
) -> None:
    """Print each cross-site pair of the same work. FILE is JSON Lines."""
    model = load_model(weights)
    places, profiles = read_profiles(file, encoding)
    keys = list(places)
    if missing := why and [key for key in (why[:2], why[2:]) if key not in places]:
        raise UnreadableFile(file, f"it has no record {' '.join(missing[0])}")
    works = Linker(model, dict(enumerate(profiles))).link(_candidates(profiles))
    if why:
        a, b = places[why[:2]], places[why[2:]]
        same_work = any(a in work and b in work for work in works)
        show_explanation(model.explain(profiles[a], profiles[b]) | {"same_work": same_work})
        return
    pairs = sorted(pair for work in works for pair in combinations(work, 2))
    lines = ("\t".join(keys[a] + keys[b]) + "\n" for a, b in pairs if keys[a][0] != keys[b][0])
    click.echo("".join(lines).encode(), nl=False)


@click.command()
@click.argument("file", type=FILE)
@click.argument("pairs", type=FILE)
@click.option("--out", type=FILE, required=True, help="The weights file to write.")
@_weights
@encoding_option
@_without_collector()
def learn(encoding: str | None, file: Path, pairs: Path, out: Path, weights: Path | None) -> None:
    """Learn weights from labelled pairs of FILE's records.

    PAIRS has site, id, site, id, and then 0 if they are not the same work. If no pair is marked 0, it is
    taken to list every right pair.
    """
    require_extra()
    from ..match import learning

    start = load_model(weights)
    places, profiles = read_profiles(file, encoding)
    labels = read_labels(pairs, places, encoding)
    if all(labels.values()):
        labels = dict.fromkeys(_candidates(profiles), False) | labels
    try:
        model = learning.learn(start, profiles, labels)
        out.write_bytes(msgspec.json.format(msgspec.json.encode(model), indent=2) + b"\n")
    except ValueError as error:
        raise UnreadableFile(pairs, str(error)) from None
    except OSError as error:
        raise click.ClickException(f"{out}: {error.strerror}") from None
    say(
        f"Learned from {sum(labels.values()):,} right and {len(labels) - sum(labels.values()):,} wrong pairs."
    )


def read_profiles(file: Path, encoding: str | None = None) -> tuple[dict[Key, int], list[Profile]]:
    """Returns each record's place, and the profiles in that order. Malformed lines are only reported."""
    places: dict[Key, int] = {}
    profiles = []
    for line, fields in tracked(read_objects(file, partial(complain, file), encoding), "Reading"):
        try:
            if (key := to_key(fields, "id", "url")) in places:
                raise ValueError(f"{' '.join(key)} is on an earlier line too")
            profiles.append(profile_of(key[0], to_record(fields)))
            places[key] = len(places)
        except ValueError as error:
            complain(file, line, str(error))
    if not profiles:
        raise UnreadableFile(file, "it has no usable records; each is one JSON object on a line of its own")
    return places, profiles


def read_labels(file: Path, places: dict[Key, int], encoding: str | None = None) -> dict[Pair, bool]:
    labels: dict[Pair, bool] = {}
    sites = {site for site, _ in places}
    for line, cells in read_table(file, encoding=encoding).rows:
        site, id, other_site, other_id, label = [*(cell.strip() for cell in cells), *[""] * 5][:5]
        if not labels and site not in sites:
            continue  # a title or a header
        a, b = places.get((site, id)), places.get((other_site, other_id))
        if a is None or b is None or a == b:
            complain(file, line, "it does not name two of the records, as site, id, site, id")
        elif label.lower() not in LABELS:
            complain(file, line, "its fifth column is neither 1 nor 0")
        else:
            labels[min(a, b), max(a, b)] = LABELS[label.lower()]
    if not labels:
        raise UnreadableFile(file, "no line names two of the records, as site, id, site, id")
    return labels


def _candidates(profiles: list[Profile]) -> Iterator[Pair]:
    return candidate_pairs(profiles, tracked(range(len(profiles)), "Matching"))


COMMANDS = [match, learn]
