"""`jwt`: HS256 tokens that are signed with `auth.secret`, and those of a provider that has a key set."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from hubbub import Authenticator, Node, Service, follow_settings, hookimpl

from .settings import Settings
from .verifier import Verifier

if TYPE_CHECKING:
    from .provider import Provider

_providers: "WeakKeyDictionary[Node, Provider]" = WeakKeyDictionary()


@hookimpl
def make_authenticator(settings: Mapping[str, Any], node: Node) -> Authenticator:
    options = Settings(**settings)
    if options.jwks_url:
        from .provider import Provider  # httpx is slow to import, and most nodes do without it

        _providers[node] = Provider(options, node.data_dir, node.log)
    provider = _providers.get(node)
    # A new verifier remembers no token, so one whose secret was removed is refused at once.
    verifier = follow_settings(
        settings, lambda new: Verifier(Settings(**new), provider), "issuer", "audience", "claims"
    )
    if provider:
        provider.on_change = lambda: verifier.now.forget()
    return lambda credentials: verifier.now.authenticate(credentials)


@hookimpl
def services(node: Node) -> list[Service]:
    return [_providers[node].run] if node in _providers else []
