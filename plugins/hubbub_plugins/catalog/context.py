"""What a node's routes and a worker both work with."""

from pathlib import Path

import click

from hubbub import BackgroundNode

from .actions import DirectoryUpdates
from .extensions import Action, Change, load_extensions
from .settings import Settings, load_model
from .sql.marks import Marks
from .sql.rows import Rows
from .sql.works import Works

MIGRATIONS = Path(__file__).with_name("sql") / "migrations"


class Catalog:
    def __init__(self, node: BackgroundNode, settings: Settings) -> None:
        if (database := node.database(MIGRATIONS)) is None:
            raise click.ClickException(
                "the catalogue needs a database that all nodes share: set database.url"
            )
        self.node = node
        self.settings = settings
        self.database = database
        self.hooks = load_extensions(settings.extensions)
        actions = [
            Action("match", ["record", "removed"], self._match),
            Action(
                "directory",
                ["record", "statistics", "work", "removed"],
                DirectoryUpdates(node, database).publish,
            ),
            *(action for made in self.hooks.actions(node=node) for action in made),
        ]
        self.actions = {action.name: action for action in actions}
        if len(self.actions) < len(actions):
            raise click.ClickException(
                f"two actions share a name: {', '.join(each.name for each in actions)}"
            )
        self.marks = Marks(actions)
        self.rows = Rows(self.marks)
        self.works = Works(load_model(settings.weights), self.marks)

    async def _match(self, change: Change) -> None:
        await self.database.write(self.works.place, (change.site, change.url))
