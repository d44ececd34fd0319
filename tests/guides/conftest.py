import pytest

from tests.browser.conftest import browser, context  # noqa: F401
from tests.browser.pages import DemoTab


@pytest.fixture
def visit(context):  # noqa: F811
    """Opens a page that has the chat pane."""

    def visit(url):
        (page := context.new_page()).goto(url)
        return DemoTab(page)

    return visit
