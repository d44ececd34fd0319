import pytest

from .archived import ArchivingNode


@pytest.fixture(scope="session", params=["sqlite", "postgresql"])
def node(request, tmp_path_factory):
    """A node with an archive, for each kind of database. SQLite is the default one, in the data folder."""
    url = request.getfixturevalue("postgres").create_database() if request.param == "postgresql" else None
    shared = ArchivingNode(tmp_path_factory.mktemp("archive"), database__url=url).start()
    yield shared
    shared.kill()
    assert '"level": "error"' not in shared.log, shared.log
