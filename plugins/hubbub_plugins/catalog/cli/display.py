"""What the commands print."""

from pathlib import Path
from typing import Any

import click

from hubbub.kit import counted, one_line

Json = dict[str, Any]

FILE = click.Path(path_type=Path)


def say(*lines: str, err: bool = False) -> None:
    """Crawled text must not reach a terminal as control codes."""
    for line in lines:
        click.echo(one_line(line), err=err)


def complain(path: Path, line: int, problem: str) -> None:
    say(f"{path}: line {line}: {problem}", err=True)


def show_explanation(why: Json) -> None:
    say(f"{'field':<12}{'evidence':>9}{'points':>8}")
    say(
        *(
            f"{name:<12}{each['evidence']:>+9.2f}{each['points']:>+8.2f}"
            for name, each in sorted(why["fields"].items(), key=lambda field: -abs(field[1]["points"]))
        )
    )
    say(f"{'bias':<21}{why['bias']:>+8.2f}")
    decisive = f"0 (the {why['conflict']} differs)" if why["conflict"] else "1"
    say(
        f"score {why['score']:.3f} = decisive {decisive} x year {why['year_factor']:.3f}"
        f" x sum {why['sum_factor']:.3f}; a match needs {why['threshold']:g}"
    )
    if why.get("ruling"):
        reason = f": they were {why['ruling']} by hand"
    elif why["same_work"] == (why["score"] >= why["threshold"]):
        reason = ""
    elif why["same_work"]:
        reason = ", through another record or as a whole and its part"
    else:
        reason = ": one has a better match, or a record of its work rules the other out"
    say(f"They are {'the same work' if why['same_work'] else 'different works'}{reason}.")


def show_work(work: Json) -> None:
    say(f"work {work['id']}: {_titled(work['record'])}")
    say(*(f"  {row['site']}  {row['url']}  {_titled(row['record'])}" for row in work["rows"]))


def _titled(record: Json) -> str:
    return f"{record['title']} [{record['year']}]" if "year" in record else str(record["title"])


def summarise(report: Json) -> str:
    counts = ((report["found"], "URL"), (report["records"], "record"), (report["problems"], "problem"))
    return f"{report['done']:,} of " + ", ".join(counted(*each) for each in counts)


def show_report(report: Json) -> None:
    videos = report["videos"]
    say(f"{report['site']}: {report['state']}, {summarise(report)}")
    if outcomes := [
        f"{count:,} {name.replace('_', ' ')}" for name, count in report["outcomes"].items() if count
    ]:
        say(f"  URLs: {', '.join(outcomes)}")
    if report["over_limit"]:
        say(f"  {report['over_limit']:,} links were dropped at max_pages")
    if report["backoff"] >= 1 and report["state"] == "running":
        say(f"  backing off: {report['backoff']:g} s between requests")
    if partly := [f"{name} {count:,}" for name, count in report["empty"].items() if 0 < count < videos]:
        say(f"  empty fields, of {videos:,} video pages: {', '.join(partly)}")
    if videos and (never := [name for name, count in report["empty"].items() if count == videos]):
        say(f"  always empty: {', '.join(never)}")
    say(*(f"  {error['url']}: {error['problem']}" for error in report["errors"]))
    if unlisted := report["problems"] - len(report["errors"]):
        say(f"  and {unlisted:,} more problems")
    say(*(f"  {each['url']}: {each['problem']}" for each in report["held_rows"]))
    show_warnings(report)


def show_warnings(report: Json) -> None:
    say(*(f"  ALERT: {alert}" for alert in report["alerts"]))
    if report["held"]:
        say(
            f"  Held back: {counted(report['held'], 'row')}, until a later crawl agrees"
            f" or you run `hubbub catalog accept {report['site']}`"
        )
