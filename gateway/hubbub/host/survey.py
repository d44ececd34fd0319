"""What plugins there are, what the config uses each for, and whether it works."""

import secrets
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import click

from ..config import Config, ConfigError
from .detached import open_detached
from .loader import Plugin
from .plugins import Factories, filter_listings


@dataclass
class Finding:
    """`hooks` is None for a plugin that was not loaded."""

    name: str
    origins: list[str]
    used_as: list[str]
    hooks: list[str] | None = None
    problem: str | None = None


def survey(config: Config, *, load_all: bool) -> list[Finding]:
    """Unlike a node, this goes on past a broken plugin."""
    with open_detached() as facilities:
        factories = Factories(config, secrets.token_hex(32), facilities)
        uses = list(_uses(config, factories))
        findings = []
        for name in sorted(factories.found.keys() | factories.named.keys()):
            own = [(role, make) for user, role, make in uses if user == name]
            origins = [source.origin for source in factories.found.get(name, [])]
            findings.append(finding := Finding(name, origins, list(dict.fromkeys(role for role, _ in own))))
            try:
                if own:
                    finding.hooks = _exercise(name, [make for _, make in own], factories)
                elif load_all:
                    finding.hooks = Plugin(name, "--all", factories.found).hooks
            except ConfigError as error:
                finding.problem = str(error)
        return findings


def _uses(config: Config, factories: Factories) -> Iterator[tuple[str, str, Callable[[], object]]]:
    for key, listing in filter_listings(config):
        yield (
            listing.use,
            "worker " * listing.worker + "filter" + " after publishing" * (listing.when == "after"),
            partial(factories.stage, key, listing),
        )
    for name in config.auth.providers:
        yield name, "authenticator", partial(factories.authenticator, name)
    yield config.rooms.bucketer, "bucketer", factories.bucketer
    yield config.rooms.delivery, "delivery", factories.delivery
    for name in config.plugins.enable:
        yield name, "extension", partial(factories.plugin, name)


def _exercise(name: str, makers: list[Callable[[], object]], factories: Factories) -> list[str]:
    for make in makers:
        make()
    factories.extras(name)
    if "commands" in (hooks := factories.hooks(name)):
        factories.plugin(name).make_all("commands", click.Command)
    return hooks
