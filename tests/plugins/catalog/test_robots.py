"""Where robots.txt may lead. Every name here is looked up in a table, and every server is the test's own."""

import socket
import ssl

import httpx
import pytest
import trio
import trustme

from hubbub_plugins.catalog.crawl import addresses, visits
from hubbub_plugins.catalog.crawl.addresses import is_public
from hubbub_plugins.catalog.crawl.fetching import Unanswered, fetch

from .crawls import crawl, shelf
from .sites import WebSite, redirect

RULES = "User-agent: *\nDisallow: /film/1"


class Names(trio.abc.HostnameResolver):
    """It answers for each name once, so that a second look-up fails."""

    def __init__(self, **known):
        self.known = {f"{name}.test".encode(): found for name, found in known.items()}
        trio.socket.set_custom_hostname_resolver(self)

    async def getaddrinfo(self, host, port, family=0, type=0, proto=0, flags=0):
        if host not in self.known:
            raise socket.gaierror(socket.EAI_NONAME, "no such name")
        return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", (each, port)) for each in self.known.pop(host)]

    async def getnameinfo(self, sockaddr, flags):
        raise NotImplementedError


@pytest.fixture
def loopback_is_public(monkeypatch):
    monkeypatch.setattr(addresses, "is_public", lambda address: address == "127.0.0.1")


async def test_it_is_followed_to_a_public_host_and_obeyed_for_the_first(
    open_catalog, web, elsewhere, loopback_is_public
):
    Names(rules=["127.0.0.1"])
    host = f"rules.test:{elsewhere.server_port}"
    web.pages = shelf(2) | {"/robots.txt": redirect(f"http://{host}/robots.txt")}
    elsewhere.pages = {"/robots.txt": f"{RULES}\nSitemap: {elsewhere.url}/map".encode("utf-16")}
    async with open_catalog() as catalog:
        assert (await crawl(catalog, web))["titles"] == ["Film 0"]
    assert [(hit.headers["Host"], hit.path) for hit in elsewhere.log] == [(host, "/robots.txt")]


@pytest.mark.parametrize(("hops", "titles"), [(5, ["Film 0"]), (6, [])])
async def test_five_redirects_are_followed(open_catalog, web, elsewhere, loopback_is_public, hops, titles):
    web.pages = shelf(2) | {"/robots.txt": redirect(f"{elsewhere.url}/1")}
    elsewhere.pages = {f"/{hop}": redirect(f"/{hop + 1}", 302) for hop in range(hops)} | {f"/{hops}": RULES}
    async with open_catalog() as catalog:
        assert (await crawl(catalog, web))["titles"] == titles


@pytest.mark.parametrize("host", ["127.0.0.1", "inside.test", "[::ffff:127.0.0.1]"])
async def test_it_is_never_followed_to_a_private_address(open_catalog, web, elsewhere, host):
    Names(inside=["127.0.0.1"])
    target = f"http://{host}:{elsewhere.server_port}/robots.txt"
    web.pages = shelf(1) | {"/robots.txt": redirect(target)}
    async with open_catalog() as catalog:
        report = await crawl(catalog, web)
    assert (web.paths, elsewhere.paths) == (["/robots.txt"], [])
    assert report["errors"]["/"].endswith("a private address that is not among the site's hosts")


async def test_a_private_host_that_the_site_names_is_followed(open_catalog, web, elsewhere):
    web.pages = shelf(2) | {"/robots.txt": redirect(f"{elsewhere.url}/robots.txt")}
    elsewhere.pages = {"/robots.txt": RULES}
    async with open_catalog() as catalog:
        report = await crawl(catalog, web, hosts=elsewhere.url.removeprefix("http://"))
    assert report["titles"] == ["Film 0"]


async def test_nothing_is_fetched_while_the_other_host_has_no_address(open_catalog, web, monkeypatch):
    Names()
    monkeypatch.setattr(visits, "TRIES", 1)
    web.pages = shelf(1) | {"/robots.txt": redirect("http://absent.test/robots.txt")}
    async with open_catalog() as catalog:
        assert "no such name" in (await crawl(catalog, web))["errors"]["/"]
    assert web.paths == ["/robots.txt"]


async def test_one_private_address_among_a_hosts_others_is_enough(loopback_is_public):
    Names(mixed=["127.0.0.1", "127.0.0.2"])
    with pytest.raises(ValueError, match="a private address"):
        await addresses.pin_to_public_address(httpx.Request("GET", "http://mixed.test/"))


async def test_the_certificate_is_checked_against_the_name(loopback_is_public):
    Names(rules=["127.0.0.1"], other=["127.0.0.1"])
    authority, trusting = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(trusting)
    authority.issue_cert("rules.test").configure_cert(serving := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
    site = WebSite(serving)
    try:
        async with httpx.AsyncClient(verify=trusting, trust_env=False) as client:
            assert (
                await fetch(client, f"https://rules.test:{site.server_port}", only_public=True)
            ).status == 404
            with pytest.raises(Unanswered):
                await fetch(client, f"https://other.test:{site.server_port}", only_public=True)
        assert site.paths == ["/"]
    finally:
        site.close()


def test_which_addresses_are_public():
    """This only classifies text."""
    private = "0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.1 169.254.0.1 172.16.0.1 192.0.0.100 192.168.0.1"
    private += " 224.0.0.1 240.0.0.1"
    private += (
        " :: ::1 ::10.1.2.3 ::ffff:10.1.2.3 64:ff9b::10.1.2.3 2002:a01:203:: fd00::1 fe80::1 fec0::1 ff0e::1"
    )
    public = ["11.1.2.3", "2a00::1", "64:ff9b::11.1.2.3"]
    assert list(filter(is_public, private.split() + public)) == public
