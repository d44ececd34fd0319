"""Steps on a real node."""

from tests.harness import wait_until

from .crawls import shelf


def settle(node):
    wait_until(lambda: not any(each["waiting"] for each in node.api.get("/v1/catalog").json()["actions"]))


def write(node, *rows):
    answer = node.api.post("/v1/catalog/rows", json=rows).raise_for_status().json()
    settle(node)
    return answer


def lose_a_site(node, web, name):
    """Crawls a site of two films, and again when it answers 404 everywhere."""
    for web.pages in shelf(2), {}:
        node.api.put(f"/v1/catalog/sites/{name}", json={"start": web.url, "rate": 100}).raise_for_status()
        wait_until(lambda: node.api.get(f"/v1/catalog/sites/{name}").json()["state"] == "finished")
