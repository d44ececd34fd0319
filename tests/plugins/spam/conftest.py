import msgspec
import pytest

from hubbub_plugins.filters.spam.model import Model
from hubbub_plugins.filters.spam.training import train

from .samples import THREE_LABELS


@pytest.fixture(scope="package")
def document():
    return train(THREE_LABELS)


@pytest.fixture(scope="package")
def model(document):
    return Model.from_document(document)


@pytest.fixture
def fields(document):
    return msgspec.json.decode(msgspec.json.encode(document))


@pytest.fixture
def model_file(document, tmp_path):
    path = tmp_path / "model.json"
    path.write_bytes(msgspec.json.encode(document))
    return path
