"""The OpenAPI description, as something that judges requests and answers."""

import re
import tempfile
from dataclasses import dataclass

from jsonschema import Draft202012Validator

from hubbub.app.parts import Parts
from hubbub.app.serving import build_transports, build_web
from hubbub.config import Config
from hubbub.datafolder import Secrets
from tests.harness import API_KEY, SECRET


def _build_app():
    """The app that a node builds. Nothing is started, so no store is reached."""
    with tempfile.TemporaryDirectory() as folder:
        config = Config(server={"data_dir": folder}, rooms={"archive": False})
        parts = Parts(config, Secrets(SECRET, API_KEY), f"unix://{folder}/store")
        return build_web(parts, build_transports(parts), bytes)


APP = _build_app()
DESCRIPTION = APP.extensions["description"].build()


def _closed(part):
    """Clients must accept fields that are not described, but a node must not send any."""
    if isinstance(part, list):
        return list(map(_closed, part))
    if not isinstance(part, dict):
        return part
    closing = {"additionalProperties": False} if "properties" in part else {}
    return closing | {key: _closed(value) for key, value in part.items()}


_REQUESTS = Draft202012Validator(DESCRIPTION)
_ANSWERS = Draft202012Validator(_closed(DESCRIPTION))


def resolve(part):
    while "$ref" in part:
        _, _, section, name = part["$ref"].split("/")
        part = DESCRIPTION["components"][section][name]
    return part


def fits(value, schema):
    return _REQUESTS.evolve(schema=schema).is_valid(value)


def route_of(method, path):
    """The same for Quart's and OpenAPI's spelling, whatever each calls the variables."""
    return f"{method.upper()} {re.sub(r'<[^>]+>|{[^}]+}', '*', path)}"


@dataclass(frozen=True)
class Operation:
    method: str
    path: str
    spec: dict

    def __str__(self):
        return self.spec["operationId"]

    @property
    def route(self):
        return route_of(self.method, self.path)

    @property
    def body_schema(self):
        return next(iter(self._content.values()), {}).get("schema")

    @property
    def example(self):
        return next(iter(self._content.values()), {}).get("example")

    @property
    def takes_json(self):
        return "application/json" in self._content

    @property
    def needs_its_target(self):
        responses = self.spec["responses"]
        return "404" in responses or "`not_waiting`" in responses.get("409", {}).get("description", "")

    @property
    def _content(self):
        return self.spec.get("requestBody", {}).get("content", {})

    def parameters(self, place):
        return {each["name"]: each for each in self.spec["parameters"] if each["in"] == place}

    def check_answer(self, response, *, by_default=False):
        """With `by_default`, the status need not be one that the operation lists."""
        responses, status = self.spec["responses"], str(response.status_code)
        assert by_default or status in responses, f"{status} is not described: {response.text}"
        content = resolve(responses.get(status, responses["default"]))["content"]
        media_type = response.headers["Content-Type"].partition(";")[0]
        body = response.json() if media_type == "application/json" else response.text
        _ANSWERS.evolve(schema=_closed(content[media_type]["schema"])).validate(body)


OPERATIONS = [
    Operation(method.upper(), path, spec)
    for path, methods in DESCRIPTION["paths"].items()
    for method, spec in methods.items()
]
