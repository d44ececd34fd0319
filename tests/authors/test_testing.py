"""`hubbub.testing`. The manual's tests use the rest of it."""

import pytest

from hubbub import Message, Reject, Rewrite, StoreError, hookimpl
from hubbub.config import ConfigError
from hubbub.testing import run_node, try_filter
from tests.site.samples import moody, suffix


async def test_an_async_filter_is_tried_from_an_async_test():
    lines = "a", Message("b", "show", "ana")
    assert try_filter(suffix, *lines, settings={"suffix": "!"}) == [Rewrite("a!"), Rewrite("b!")]


@pytest.mark.parametrize(("text", "error"), [("raise", ZeroDivisionError), ("nonsense", TypeError)])
def test_a_fault_fails_the_test(text, error):
    with pytest.raises(error):
        try_filter(moody, text)


def test_mistakes_in_the_call_are_named():
    with pytest.raises(ConfigError, match="is not installed"):
        try_filter("absent")
    with pytest.raises(ValueError, match="no collection called 'wrods'"):
        try_filter(moody, rules={"wrods": {}})
    with pytest.raises(TypeError, match="filter: no such section"), run_node(filter=[]):
        pass


def test_the_store_is_down_and_publishing_goes_nowhere():
    class Counting:
        @hookimpl
        def make_filter(self, node):
            async def check(message):
                await node.publish(message.room, {"kind": "notice", "text": "seen"})
                try:
                    await node.store.call("INCR", "lines")
                except StoreError:
                    return Reject("no_store")

            return check

        __name__ = "counting"

    assert try_filter(Counting(), "hi") == [Reject("no_store")]


def test_a_node_that_does_not_start_says_why():
    with pytest.raises(RuntimeError, match=r"rooms\.bucket_size"), run_node(rooms={"bucket_size": 0}):
        pass
