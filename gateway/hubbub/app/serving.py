"""Puts the transports and the routes in front of a node's parts."""

from collections.abc import Callable

from quart_trio import QuartTrio

from hubbub_protocols.engineio import Timing
from hubbub_protocols.signing import Signer

from ..live import Live, Loaded
from ..transports.commands import Commands
from ..transports.doorbell import Doorbell
from ..transports.engineio.owner import Engine, Owner
from ..transports.engineio.server import EngineServer
from ..transports.gate import Gate
from ..transports.occupancy import Occupancy
from ..transports.poll import Polls
from ..transports.send import Sends
from ..transports.socketio.chat import PATH, Chat
from ..transports.sockets import Sockets
from ..transports.stream import Streams
from ..transports.transports import Transports
from ..transports.websocket import SILENT_HEARTBEATS, WebSockets
from ..web.application import build_app
from ..web.backups import BackupRoutes
from ..web.moderation import ModerationRoutes
from ..web.operations import OperationRoutes
from ..web.previews import PreviewRoutes
from ..web.rooms import RoomRoutes
from ..web.users import UserRoutes
from .parts import Parts

SID_SECRETS = 16


def build_gate(parts: Parts) -> Gate:
    return Gate(
        parts.live,
        parts.identities,
        parts.cursors,
        parts.budgets,
        parts.join_charges,
        Occupancy(parts.live, parts.sessions),
        parts.proxies,
        parts.health,
    )


def build_transports(parts: Parts) -> Transports:
    sessions, identities, cursors, tasks = parts.sessions, parts.identities, parts.cursors, parts.tasks
    heartbeat = parts.config.server.heartbeat
    frame_bytes = parts.live.derive(lambda now: now.config.limits.frame_bytes)
    gate, doorbell = build_gate(parts), Doorbell(parts.lag.pressure)
    sockets = Sockets(doorbell, tasks, parts.patience, frame_bytes, parts.config.server.compression)
    commands = Commands(
        tasks, parts.dispatch, gate, parts.ingress, sessions, identities, cursors, parts.join_charges
    )
    chat = Chat(gate, sessions, identities, cursors, commands, parts.metrics, frame_bytes)

    sids = _sid_signer(parts.live)

    def serve(engine: Engine) -> EngineServer:
        owner = Owner(engine, parts.node_id, sids, parts.store, tasks, parts.metrics, parts.patience)
        return EngineServer(engine, owner, gate, sockets, sessions, tasks)

    return Transports(
        gate,
        doorbell,
        WebSockets(gate, sockets, sessions, identities, commands, heartbeat),
        Streams(gate, sessions, identities, cursors, tasks, parts.patience),
        Polls(gate, sessions, identities, cursors, parts.patience),
        Sends(gate, identities, parts.ingress, parts.dispatch),
        list(map(serve, list_engines(chat, heartbeat))),
        parts.metrics,
    )


def _sid_signer(live: Live) -> Signer:
    """A polling viewer keeps one sid for good, and it opens nothing by being signed, so old secrets stay."""
    signer, known = Signer("", "engine.io", mac_bytes=8), list[str]()

    def take(now: Loaded) -> None:
        known[:] = list(dict.fromkeys([*now.secrets, *known]))[:SID_SECRETS]
        signer.use_secrets(known[0], known[1:])

    live.follow(take)
    return signer


def list_engines(chat: Chat, heartbeat: float) -> list[Engine]:
    return [Engine(PATH, chat.converse, Timing(heartbeat, heartbeat * (SILENT_HEARTBEATS - 1)))]


def build_web(parts: Parts, transports: Transports, exposition: Callable[[], bytes]) -> QuartTrio:
    config, logs, audit_log = parts.config, parts.logs, parts.audit_log
    rooms = RoomRoutes(
        parts.overview,
        parts.past,
        parts.seats,
        logs,
        config.rooms.log_size,
        parts.publisher,
        parts.ingress,
        audit_log,
        parts.plugins.chain.chat_only,
        parts.after_filters,
        parts.switches,
    )
    moderation = ModerationRoutes(
        parts.moderation,
        parts.hold_queues,
        parts.revocations,
        parts.records,
        parts.clearing,
        audit_log,
        parts.audit_keeper,
    )
    previews = PreviewRoutes(parts.ingress, parts.plugins, parts.switches)
    operations = OperationRoutes(
        parts.node_id, parts.health, parts.switches, parts.plugins, audit_log, transports.gate, exposition
    )
    users = UserRoutes(parts.export_user, parts.erasures, parts.erasure_jobs, audit_log, parts.store)
    routes = [
        *rooms.routes(),
        *moderation.routes(),
        *users.routes(),
        *BackupRoutes(parts.site, parts.uploads, parts.tasks).routes(),
        *operations.routes(),
        *previews.routes(),
    ]
    return build_app(parts.live, transports, routes, parts.plugins, parts.identities, parts.metrics)
