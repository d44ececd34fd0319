"""The console at `/console`: its own files, and the pages that plugins add."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hubbub_protocols.errors import Refusal

from ...api.identity import Caller
from ...api.node import Route
from ...host.plugins import Plugins
from ...kit.pages import file_route, serve_file

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_FILES = Path(__file__).with_name("static")
_ICON = Path(__file__).parent.with_name("static") / "icon.svg"


@dataclass(frozen=True)
class _Page:
    source: bytes
    digest: str
    needs_every_room: bool


class Console:
    def __init__(self, plugins: Plugins) -> None:
        self._plugins = plugins
        self._pages: dict[str, _Page] = {}

    def routes(self) -> list[Route]:
        files = (file for file in _FILES.rglob("*") if file.suffix in (".css", ".js"))
        return [
            file_route("/console", _FILES / "index.html", policy=POLICY),
            file_route("/console/icon.svg", _ICON, policy=POLICY),
            *(
                file_route(f"/console/{file.relative_to(_FILES).as_posix()}", file, policy=POLICY)
                for file in files
            ),
            Route("GET", "/console/", self.drop_slash, "public"),
            Route("GET", "/console/plugins/<digest>.js", self.module, "public"),
            Route("GET", "/v1/console", self.describe, "staff"),
        ]

    def add_page(self, plugin: str, file: Path, access: str) -> None:
        """Raises OSError if the module cannot be read, and ValueError if its name is taken."""
        source, name = file.read_bytes(), f"{plugin}/{file.stem}"
        if name in self._pages:
            raise ValueError(f"the console page {file.stem!r} is on two routes")
        self._pages[name] = _Page(source, hashlib.sha256(source).hexdigest()[:32], access == "backend")

    async def drop_slash(self) -> tuple[str, int, dict[str, str]]:
        # Relative, as are the page's own addresses, so that a proxy may add a prefix.
        return "", 308, {"Location": "../console"}

    async def module(self, digest: str) -> tuple[bytes, int, dict[str, str]]:
        """A plugin's page. `import()` cannot send a credential, so it is public, under its digest."""
        for page in self._pages.values():
            if page.digest == digest:
                return await serve_file(page.source, ".js", POLICY)
        raise Refusal("not_found", "there is no such page")

    async def describe(self, caller: Caller) -> dict[str, Any]:
        """The plugins' pages that the caller may use, and the filters that the caller may bypass."""
        everywhere = caller.may_moderate(None)
        pages = [
            {"name": name, "module": f"/console/plugins/{page.digest}.js"}
            for name, page in self._pages.items()
            if everywhere or not page.needs_every_room
        ]
        return {
            "pages": pages,
            "bypassable": sorted(self._plugins.chain.bypassable) if everywhere else [],
        }
