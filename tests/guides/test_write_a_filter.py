from playwright.sync_api import expect

from .reader import follow


def test_a_reader_sees_what_the_guide_says(tmp_path, visit):
    with follow("docs/guides/write-a-filter.md", tmp_path) as reader:
        reader.start("hubbub serve")
        tab = visit(reader.url())
        tab.say("WHAT A GREAT PLAY")
        expect(tab.lines).to_have_text(["What a great play"])
        tab.say("no way!!!!!")
        expect(tab.page.get_by_text("Not sent: too loud")).to_be_visible()

        reader.run("pytest")
        reader.run("plugin new")
        reader.install("pip install", because="tests/test_install.py does this in its own environment")
