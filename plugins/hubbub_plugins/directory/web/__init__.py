"""The routes under `/v1/directory`."""

from hubbub import Route

from ..store.shared import Shared
from .admin import AdminRoutes
from .documents import DocumentRoutes
from .reports import ReportRoutes


def all_routes(shared: Shared) -> list[Route]:
    return [*ReportRoutes(shared).routes(), *AdminRoutes(shared).routes(), *DocumentRoutes(shared).routes()]
