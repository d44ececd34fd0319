"""Lets a command find a running node, and call its backend routes."""

import functools
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from ..config import ConfigError, load_config
from ..datafolder import address_file, find_secret, read_record

if TYPE_CHECKING:
    import httpx

Command = TypeVar("Command", bound=Callable[..., Any])


@dataclass(frozen=True)
class Backend:
    """A backend calls a node's routes with the API key."""

    url: str
    api_key: str = field(repr=False)
    certificate: str | None = None
    """The local node's own certificate, which is trusted whatever host it names."""

    @property
    def may_use_proxy(self) -> bool:
        """Say whether a client may use the environment's proxy, which could read the key in plain HTTP."""
        return self.url.startswith("https://") and not self.certificate

    def tls_context(self) -> ssl.SSLContext:
        """Makes the TLS settings for a client of one's own, with which to call the node."""
        if self.url.startswith("http://"):  # reading the system's certificates would only take time
            return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context = ssl.create_default_context(cafile=self.certificate)
        if self.certificate:
            context.check_hostname = False
            context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        return context

    def request(self, method: str, path: str, *, absent: str | None = None, **options: Any) -> Any:
        """Returns the decoded answer. `options` go to httpx. A failure ends the command with one line.

        That line is `absent` if the node has no such route or thing, as when a plugin is not enabled.
        """
        with self._open(method, path, timeout=60, **options) as response:
            return self._decode(response, absent)

    def lines(self, path: str, method: str = "GET", **options: Any) -> Iterator[str]:
        """Yields the lines of an answer of any length, as they come."""
        with self._follow(method, path, **options) as response:
            yield from response.iter_lines()

    def chunks(self, path: str) -> Iterator[bytes]:
        """Yields the bytes of an answer of any length, as they come."""
        with self._follow("GET", path) as response:
            yield from response.iter_bytes()

    @contextmanager
    def _follow(self, method: str, path: str, **options: Any) -> "Iterator[httpx.Response]":
        with self._open(method, path, timeout=(60, None, 60, 60), **options) as response:
            if not response.is_success:
                self._decode(response, None)
            yield response

    @contextmanager
    def _open(self, method: str, path: str, **options: Any) -> "Iterator[httpx.Response]":
        import httpx  # a node loads its plugins' commands too, and has no use for it

        headers = {b"Authorization": f"Bearer {self.api_key}".encode()}
        url = self.url.rstrip("/") + path
        options |= {"verify": self.tls_context(), "trust_env": self.may_use_proxy}
        try:
            with httpx.stream(method, url, headers=headers, **options) as response:
                yield response
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise click.ClickException(f"cannot reach a node at {self.url}: {error}") from None

    def _decode(self, response: "httpx.Response", absent: str | None) -> Any:
        response.read()
        try:
            answer = response.json()
            if response.is_success:
                return answer
            if absent and answer["error"] == "not_found":
                raise click.ClickException(absent)
            raise click.ClickException(f"{answer['error']}: {answer['message']}")
        except (ValueError, LookupError, TypeError):
            raise click.ClickException(
                f"{self.url} answered {response.status_code}, not as a node does"
            ) from None


def config_options(command: Command) -> Command:
    """Adds `--config` and `--data-dir`, as the arguments `config_file` and `data_dir`."""
    path = click.Path(path_type=Path)
    click.option("--data-dir", type=path, metavar="DIR", help="The node's data folder.")(command)
    click.option("--config", "config_file", type=path, metavar="FILE", help="Default: ./gateway.toml")(
        command
    )
    return command


def backend_command(command: Callable[..., Any]) -> Callable[..., Any]:
    """Gives a click callback a `Backend` as its first argument, and adds the options that find one."""

    @click.option("--url", envvar="HUBBUB_URL", help="The node's address. Default: the local node's.")
    @config_options
    @functools.wraps(command)
    def find_backend(url: str | None, config_file: Path | None, data_dir: Path | None, **others: Any) -> Any:
        config = load_config(config_file, {"server.data_dir": data_dir})
        local = {} if url else read_record(address_file(config))
        if local is None:
            raise ConfigError(f"no node has run from {config.server.data_dir}: start one, or pass --url")
        api_key = find_secret(config, "api_key", generate=False)
        if api_key is None:
            raise ConfigError("auth.api_key: not known here; set HUBBUB_AUTH__API_KEY")
        return command(Backend(url or local["url"], api_key, local.get("certificate")), **others)

    return find_backend
