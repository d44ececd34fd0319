"""`catalog`: one record for each film, series or clip, with every site that carries it."""

from collections.abc import Mapping
from typing import Any

import click

from hubbub import BackgroundNode, BackupPart, Node, Route, Service, UserData, hookimpl
from hubbub.kit import store_key

from .extensions import Action, Change, Page, catalog_hook
from .records import Record
from .settings import Settings, require_extra

__all__ = ["Action", "Change", "Page", "Record", "catalog_hook"]


@hookimpl
def routes(settings: Mapping[str, Any], node: Node) -> list[Route]:
    require_extra()
    # Here and below, imports wait until they are needed: `hubbub catalog match` does without most.
    from .context import Catalog
    from .web.routes import all_routes

    return all_routes(Catalog(node, Settings(**settings)))


@hookimpl
def background(settings: Mapping[str, Any], node: BackgroundNode) -> list[Service]:
    checked = Settings(**settings)

    async def work() -> None:
        from .context import Catalog
        from .worker import run_worker

        await run_worker(Catalog(node, checked))

    return [work] if checked.worker else []


@hookimpl
def user_data(settings: Mapping[str, Any], node: Node) -> UserData:
    from .context import Catalog
    from .privacy import CatalogData

    data = CatalogData(Catalog(node, Settings(**settings)))
    return UserData(data.export, data.erase)


@hookimpl
def backup_parts() -> list[BackupPart]:
    """The tables have all that lasts, and a crawl begins again without its keys."""
    return [BackupPart("crawls under way", keys=[store_key("catalog:*", "*")], policy="skip")]


@hookimpl
def commands() -> list[click.Command]:
    from .cli import catalog

    return [catalog]
