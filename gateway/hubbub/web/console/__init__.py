"""The console at `/console`: its own files, and the pages that plugins add."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict
from urllib.parse import quote

from hubbub_protocols.errors import Refusal

from ...api.documenting import documented
from ...api.identity import Caller
from ...api.node import Route
from ...host.plugins import Plugins
from ...kit.pages import file_route, serve_file

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_FILES = Path(__file__).with_name("static")
_ICON = Path(__file__).parent.with_name("static") / "pane" / "icon.svg"


class ConsolePage(TypedDict):
    name: str
    module: str
    styles: list[str]


class ConsoleSetup(TypedDict):
    pages: list[ConsolePage]
    bypassable: list[str]
    essential: list[str]
    rulebooks: list[str]


@dataclass(frozen=True)
class _Page:
    main: str
    files: dict[str, bytes]
    digest: str
    needs_every_room: bool

    def address_of(self, name: str) -> str:
        return f"/console/plugins/{self.digest}/{quote(name)}"

    @property
    def styles(self) -> list[str]:
        return [self.address_of(name) for name in sorted(self.files) if name.endswith(".css")]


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
            Route("GET", "/console/plugins/<digest>/<name>", self.plugin_file, "public"),
            Route("GET", "/v1/console", self.describe, "staff", scope=("moderate", "admin")),
        ]

    def add_page(self, plugin: str, path: Path, access: str) -> None:
        """Raises OSError if the module or folder cannot be read, and ValueError if its name is taken."""
        if (name := f"{plugin}/{path.stem}") in self._pages:
            raise ValueError(f"the console page {path.stem!r} is on two routes")
        paths = [path / "index.js", *path.glob("*.js"), *path.glob("*.css")] if path.is_dir() else [path]
        files = {each.name: each.read_bytes() for each in paths}
        digest = hashlib.sha256(repr(sorted(files.items())).encode()).hexdigest()[:32]
        self._pages[name] = _Page(paths[0].name, files, digest, access == "backend")

    @documented(hidden=True)
    async def drop_slash(self) -> tuple[str, int, dict[str, str]]:
        # Relative, as are the page's own addresses, so that a proxy may add a prefix.
        return "", 308, {"Location": "../console"}

    @documented(hidden=True)
    async def plugin_file(self, digest: str, name: str) -> tuple[bytes, int, dict[str, str]]:
        """Serves a plugin's file to anyone who knows its digest, since `import()` sends no credential."""
        for page in self._pages.values():
            if page.digest == digest and name in page.files:
                return await serve_file(page.files[name], ".css" if name.endswith(".css") else ".js", POLICY)
        raise Refusal("not_found", "there is no such page")

    @documented("getConsole")
    async def describe(self, caller: Caller) -> ConsoleSetup:
        """List the plugins' pages that the caller may use, and the filters and rulebooks that it may see."""
        everywhere, chain = caller.may_moderate(None), self._plugins.chain
        pages: list[ConsolePage] = [
            {"name": name, "module": page.address_of(page.main), "styles": page.styles}
            for name, page in self._pages.items()
            if everywhere or not page.needs_every_room
        ]
        return {
            "pages": pages,
            "bypassable": sorted(chain.bypassable) if everywhere else [],
            "essential": chain.essential if everywhere else [],
            "rulebooks": self._plugins.listed_rulebooks if everywhere else [],
        }
