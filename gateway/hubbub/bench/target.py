"""The node under load: where it is, and what its `/metrics` say."""

import socket
import time
from collections import defaultdict
from typing import NamedTuple
from urllib.parse import urlsplit

import httpx
from prometheus_client.parser import text_string_to_metric_families

from ..kit.backend import Backend
from .connection import Endpoint
from .plan import BenchError

SCRAPE_SECONDS = 3


class Usage(NamedTuple):
    """Summed over the node's workers."""

    at: float
    cpu_seconds: float
    memory_bytes: float
    workers: int
    started: float


def find_endpoint(backend: Backend) -> Endpoint:
    url = urlsplit(backend.url)
    tls = backend.tls_context() if url.scheme == "https" else None
    try:
        # A name may have several addresses, and the node listen on only one.
        with socket.create_connection((url.hostname, url.port or (443 if tls else 80)), 10) as probe:
            address, family = probe.getpeername(), probe.family
    except OSError as error:
        raise BenchError(f"cannot reach a node at {backend.url}: {error}") from None
    return Endpoint(address, url.netloc.rpartition("@")[2], family, url.path.rstrip("/"), tls, url.hostname)


def read_usage(backend: Backend, endpoint: Endpoint) -> Usage | None:
    """None if a proxy hides `/metrics`, or the node is too busy to answer."""
    values = defaultdict[str, list[float]](list)
    try:
        response = httpx.get(
            f"{backend.url.rstrip('/')}/metrics",
            headers={b"Authorization": f"Bearer {backend.api_key}".encode()},
            verify=endpoint.tls or False,  # without TLS, loading certificates would only take time
            timeout=SCRAPE_SECONDS,
            trust_env=False,
        )
        lines = response.raise_for_status().text.splitlines(keepends=True)
        for family in text_string_to_metric_families("".join(x for x in lines if x.startswith("process_"))):
            for sample in family.samples:
                values[sample.name].append(sample.value)
    except (httpx.HTTPError, ValueError):
        return None
    if not (cpu := values["process_cpu_seconds_total"]):
        return None
    memory, started = sum(values["process_resident_memory_bytes"]), sum(values["process_start_time_seconds"])
    return Usage(time.monotonic(), sum(cpu), memory, len(cpu), started)
