"""`declare`, `drop`, `key`, `reads`, `limit`, `dead`, `rebuild` and `adopt`."""

import time

import click

from hubbub.kit import Backend, backend_command, json_line, open_progress, printable

from .common import parse_types, path


@click.command()
@click.argument("index")
@click.argument("fields", metavar="NAME=TYPE...", nargs=-1, required=True)
@click.option("--source", required=True, help="The one source that may write them.")
@click.option("--transfer", is_flag=True, help="Take them over, if they are another source's.")
@backend_command
def declare(backend: Backend, index: str, fields: tuple[str, ...], source: str, transfer: bool) -> None:
    """Add fields to INDEX, which is made if need be. A TYPE is text, keyword, number, date or boolean."""
    terms = {name: {"type": type_, "source": source} for name, type_ in parse_types(fields).items()}
    answer = backend.request("PATCH", path("indexes", index), json={"fields": terms, "transfer": transfer})
    click.echo(f"{index} has {len(answer['fields'])} fields")


@click.command()
@click.argument("index")
@click.argument("fields", metavar="[FIELD]...", nargs=-1)
@click.confirmation_option(prompt="Their values will be lost. Go on?")
@backend_command
def drop(backend: Backend, index: str, fields: tuple[str, ...]) -> None:
    """Drop some fields of INDEX, or all of it."""
    if fields:
        backend.request("PATCH", path("indexes", index), json={"fields": dict.fromkeys(fields)})
    else:
        backend.request("DELETE", path("indexes", index))
    click.echo(f"Dropped {', '.join(fields) or index}")


@click.command()
@click.argument("source")
@click.option("--revoke", is_flag=True, help="Leave it with no key.")
@backend_command
def key(backend: Backend, source: str, revoke: bool) -> None:
    """Print a new key for SOURCE, which replaces its old one."""
    answer = backend.request("DELETE" if revoke else "POST", path("sources", source, "key"))
    click.echo(f"{source} has no key now" if revoke else answer["key"])


@click.command()
@click.argument("source")
@click.argument("indexes", metavar="[INDEX]...", nargs=-1)
@click.option("--none", "clear", is_flag=True, help="Take back all that it was given.")
@backend_command
def reads(backend: Backend, source: str, indexes: tuple[str, ...], clear: bool) -> None:
    """Set or show all the indexes that the key of SOURCE reads, besides those in which it owns a field."""
    changes = {"reads": indexes} if indexes or clear else {}
    given = backend.request("PATCH", path("sources", source), json=changes)["reads"]
    click.echo(f"{source} reads the indexes in which it owns a field, and {', '.join(given) or 'no other'}")


@click.command()
@click.argument("kind", type=click.Choice(["source", "index"]))
@click.argument("name")
@click.argument("rate", type=click.IntRange(0), required=False)
@click.option("--workers", type=int, help="How many bulks a source may have under way.")
@backend_command
def limit(backend: Backend, kind: str, name: str, rate: int | None, workers: int | None) -> None:
    """Hold a source or an index to RATE updates a second; 0 is no limit."""
    changes = {"rate": rate} | ({} if workers is None else {"workers": workers})
    answer = backend.request("PATCH", path("sources" if kind == "source" else "indexes", name), json=changes)
    click.echo(f"{name}: {answer['rate']} updates a second" if answer["rate"] else f"{name}: no limit")


@click.command()
@click.argument("index")
@click.argument("source")
@click.option("--replay", "action", flag_value="replay", help="Queue them again.")
@click.option("--discard", "action", flag_value="discard", help="Delete them.")
@backend_command
def dead(backend: Backend, index: str, source: str, action: str | None) -> None:
    """Print the updates of SOURCE that could not be written, as JSON Lines."""
    letters = path("indexes", index, "sources", source, "dead")
    if action == "replay":
        click.echo(f"{backend.request('POST', f'{letters}/replay')['replayed']} queued again")
    elif action == "discard":
        click.echo(f"{backend.request('DELETE', letters)['discarded']} discarded")
    else:
        page = {"next": ""}
        while page["next"] is not None:
            page = backend.request("GET", letters, params={"after": page["next"]})
            for letter in page["letters"]:
                print(json_line(letter))


@click.command()
@click.argument("index")
@backend_command
def rebuild(backend: Backend, index: str) -> None:
    """Build INDEX anew, while it is read and written. It goes on if this command is stopped."""
    state = backend.request("POST", path("indexes", index, "rebuild"))["rebuild"]
    with open_progress("Copying") as progress:
        while state:
            if state["problem"]:
                raise click.ClickException(
                    f"the rebuild will go on, but waits for: {printable(state['problem'])}"
                )
            progress.update(progress.task_ids[0], description=f"Copied {state['copied']:,} documents")
            time.sleep(0.3)
            state = backend.request("GET", path("indexes", index))["rebuild"]
    click.echo(f"Rebuilt {index}")


@click.command()
@click.confirmation_option(prompt="The directory will hold only what this node's file does. Go on?")
@backend_command
def adopt(backend: Backend) -> None:
    """Make this node the home of the embedded engine."""
    click.echo(f"The home is now {backend.request('POST', path('home'))['home']}")


COMMANDS = [declare, drop, key, reads, limit, dead, rebuild, adopt]
