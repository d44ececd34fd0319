"""`reports`: viewers and plugins report lines, and moderators uphold or dismiss them."""

from functools import partial

import click

from hubbub import BackupPart, CommandHandler, Node, Route, Service, UserData, hookimpl
from hubbub.kit import repeat, store_key

from .commands import reports
from .filing import Desk, Report
from .privacy import ReportData
from .queue import ReportQueues
from .routes import ReportRoutes


@hookimpl
def viewer_commands(node: Node) -> list[CommandHandler]:
    return [CommandHandler(Report, Desk(node).take_command, per_second=0.2, burst=10, takes_shadowed=True)]


@hookimpl
def services(node: Node) -> list[Service]:
    return [partial(repeat, node.log, "filing reports", Desk(node).take_filed)]


@hookimpl
def routes(node: Node) -> list[Route]:
    return ReportRoutes(node).routes()


@hookimpl
def user_data(node: Node) -> UserData:
    data = ReportData(ReportQueues(node.store))
    return UserData(data.export, data.erase)


@hookimpl
def backup_parts() -> list[BackupPart]:
    others = [store_key("reports:*", f"{name}.v1") for name in ("order", "events", "settled")]
    return [
        BackupPart("rooms' reports", keys=[store_key("reports:*", "reports.v1")]),
        BackupPart("queues", keys=[*others, store_key("reported", "*")], bookkeeping=True),
    ]


@hookimpl
def commands() -> list[click.Command]:
    return [reports]
