"""Makes Quart report faults as the rest of the node does."""

from typing import Any

from quart_trio import QuartTrio

from ..sessions.blame import refusal_for
from ..tasks import Boundary


class WatchfulQuart(QuartTrio):
    def log_exception(self, exception_info: Any) -> None:
        """Quart calls this before it answers 500."""
        refusal_for(exception_info[1], "a view failed")

    async def asgi_app(self, scope: Any, receive: Any, send: Any) -> None:
        """Hypercorn answers 500 for an app that ends without an answer."""
        if scope["type"] == "lifespan":
            return await super().asgi_app(scope, receive, send)
        with Boundary() as boundary:
            await super().asgi_app(scope, receive, send)
        if boundary.error:
            refusal_for(boundary.error, "a response failed")
        return None
