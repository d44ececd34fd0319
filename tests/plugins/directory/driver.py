"""One index of a node's directory, over HTTP."""

import json

import pytest
from click.testing import CliRunner

from hubbub_plugins.directory.cli import directory
from hubbub_plugins.directory.sdk import Directory
from tests.harness import API_KEY, wait_until

SETTINGS = {"gateway_interval": 0.2, "queue_bytes": 2_000_000, "slow_query": 0}
LAYOUT = "hb1:{directory}:layout"
ON_ONE_WORKER = pytest.mark.xdist_group("directory")


def ok(response):
    assert response.is_success, response.text
    return response.json()


class Driver:
    def __init__(self, node, index):
        self.node = node
        self.index = index
        self.path = f"/v1/directory/indexes/{index}"
        self.profile, self.wallet = f"{index}-profile", f"{index}-wallet"

    def declare(self, source=None, transfer=False, **types):
        fields = {name: {"type": type_, "source": source or self.profile} for name, type_ in types.items()}
        return ok(self.node.api.patch(self.path, json={"fields": fields, "transfer": transfer}))

    def post(self, action, source=None, **body):
        return self.node.api.post(f"{self.path}/sources/{source or self.profile}/{action}", json=body)

    def write(self, *updates, source=None, wait=True):
        answer = ok(self.post("updates", source, updates=updates, wait=wait))
        return answer if answer.get("searchable", True) else self.flush(source)

    def flush(self, source=None):
        """The node stops waiting sooner than a slow machine may need."""
        return wait_until(lambda: (state := ok(self.post("flush", source)))["searchable"] and state, 100)

    def ask(self, sql, params=None, **others):
        body = {"sql": sql.replace("$t", self.index), "params": params, **others}
        return self.node.api.post("/v1/directory/query", json=body)

    def rows(self, sql, params=None, page_size=1000):
        rows, page = [], {"cursor": ""}
        while page["cursor"] is not None:
            page = ok(self.ask(sql, params, page_size=page_size, cursor=page["cursor"]))
            rows += [tuple(row.values()) for row in page["rows"]]
        return rows

    def everything(self):
        return self.rows("SELECT _id, * FROM $t")

    def describe(self):
        return ok(self.node.api.get(self.path))

    def queue(self, source=None):
        return next(each for each in self.describe()["queues"] if each["source"] == (source or self.profile))

    def limit(self, source, **terms):
        ok(self.node.api.patch(f"/v1/directory/sources/{source}", json=terms))

    def sdk(self, source=None, **options):
        return Directory(self.node.url, API_KEY, source=source or self.profile, **options)

    def cli(self, *arguments, succeeds=True):
        """In this process, which saves starting one."""
        arguments = [str(each).replace("$t", self.index) for each in arguments]
        env = {"HUBBUB_URL": self.node.url, "HUBBUB_AUTH__API_KEY": API_KEY}
        result = CliRunner().invoke(directory, arguments, env=env, catch_exceptions=False)
        assert (result.exit_code == 0) == succeeds, result.output
        return result


def put_layout(store, layout):
    layout["revision"] += 1000
    store.client.hset(LAYOUT, mapping={"revision": layout["revision"], "json": json.dumps(layout)})


def update(id_, version=None, **fields):
    return {"id": id_, "version": version, **({"fields": fields} if fields else {"deleted": True})}
