import pytest

from tests.abuse.flooder import PRODUCT_LIMITS
from tests.harness import Node


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    """A node with the product's own limits, behind a proxy at 127.0.0.1."""
    settings = PRODUCT_LIMITS | {"rooms__archive": True, "server__trusted_proxies": ["127.0.0.1"]}
    node = Node(tmp_path_factory.mktemp("guarded"), **settings).start()
    yield node
    node.stop()
    assert '"level": "error"' not in node.log, node.log
