from playwright.sync_api import expect

from tests.browser.console import ConsoleTab

from .reader import follow


def test_a_reader_sees_what_the_guide_says(tmp_path, context, visit):
    with follow("docs/guides/moderate.md", tmp_path) as reader:
        reader.start("hubbub serve")
        console = ConsoleTab(context.new_page(), reader.url())
        console.sign_in(reader.run("--role moderator").strip())
        console.views.filter(has_text="Rooms").click()
        console.page.get_by_label("Room name").fill("lobby")
        console.press("Open")
        bo, guest = visit(reader.run("hubbub token bo").strip()), visit(reader.url())
        bo.say("Hello")
        expect(guest.lines).to_have_text(["Hello"])
        expect(console.texts).to_have_text(["Hello"])

        reader.run("words push spoilers")
        bo.say("It was R0SEBUD")
        expect(guest.lines).to_have_text(["Hello", "It was *******"])

        console.act("It was", "Delete")
        expect(guest.lines).to_have_text(["Hello"])
        expect(console.page.locator(".deleted .text")).to_have_text(["It was *******"])
        expect(bo.page.get_by_text("A moderator deleted your message.")).to_be_visible()
        console.page.mouse.move(0, 0)

        reader.run("--action hold")
        bo.say("Join my giveaway")
        expect(bo.page.get_by_text("Waiting for a moderator")).to_be_visible()
        console.views.filter(has_text="Hold queue").click()
        expect(console.card("Waiting")).to_contain_text("Join my giveaway")
        assert guest.texts() == ["Hello"]
        console.press("Approve", console.waiting("giveaway"))
        expect(guest.lines).to_have_text(["Hello", "Join my giveaway"])

        guest.act_on("Join my giveaway", "Report", "Spam")
        console.views.filter(has_text="Reports").click()
        expect(console.page.get_by_role("heading", name="Reports", exact=True)).to_be_visible()
        console.press("Delete", console.waiting("giveaway"))
        expect(guest.lines).to_have_text(["Hello"])

        reader.run("bans add")
        expect(bo.page.get_by_text("No adverts, please.")).to_be_visible()
        reader.run("bans lift")
        expect(bo.page.get_by_text("No adverts, please.")).to_be_hidden()
        bo.say("Sorry")
        expect(guest.lines).to_have_text(["Hello", "Sorry"])

        reader.run("hubbub audit")
        assert console.complaints() == []
