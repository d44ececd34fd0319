"""The console's word-list editor."""

import re

from playwright.sync_api import expect

from .console import say, try_line


def test_a_list_is_drafted_tried_saved_and_rolled_back(staffed, open_console, room):
    tab = open_console("words")
    tab.page.get_by_label("List name").fill(room)
    tab.press("New list")
    for word in ("scam", "Scam", "<b>"):
        tab.add_word(word)
    tab.page.get_by_label("Room", exact=True).fill(room)
    tab.page.get_by_label("On trial").check()
    expect(try_line(tab, "a scam")).to_contain_text("a ****")
    tab.press("Save")
    expect(tab.toasts).to_contain_text("Saved as version 1")
    assert say(staffed, room, "bo", "a scam")["text"] == "a scam"
    tab.hurry()
    expect(tab.page.locator(".heading")).to_contain_text("would have acted on 1 line")

    tab.page.get_by_label("On trial").uncheck()
    tab.press("Save")
    expect(tab.toasts).to_contain_text("Saved as version 2")
    assert say(staffed, room, "bo", "a scam")["text"] == "a ****"

    def stored():
        return sorted(staffed.api.get(f"/v1/words/{room}").json()["words"])

    tab.press("Remove Scam")
    staffed.api.post(f"/v1/words/{room}/changes", json={"add": ["rival"]}).raise_for_status()
    tab.press("Save")
    expect(tab.toasts).to_contain_text("Saved as version 4")
    assert stored() == ["<b>", "rival", "scam"]

    tab.press("Roll back to version 2")
    tab.press("Roll back", tab.dialog)
    expect(tab.page.locator(".chips li")).to_have_text(["scam", "Scam", "<b>"])
    assert stored() == ["<b>", "Scam", "scam"]

    tab.press("Remove list")
    tab.press("Remove", tab.dialog)
    expect(tab.card("In force")).to_contain_text("doubts")
    assert staffed.api.get(f"/v1/words/{room}").status_code == 404


def test_a_file_too_short_to_tell_is_read_once_its_encoding_is_chosen(staffed, open_console, room):
    tab = open_console(f"words/{room}")
    tab.expected_failures.append(400)
    file = {"name": "words.txt", "mimeType": "text/plain", "buffer": "хам".encode("cp1251")}
    tab.page.locator("[type=file]").set_input_files(file)
    expect(tab.dialog.get_by_role("alert")).to_contain_text("name the encoding.")
    tab.dialog.get_by_label("Encoding").select_option("Cyrillic (Windows-1251)")
    expect(tab.dialog.locator(".chips li")).to_have_text(["хам"])


def test_a_hundred_thousand_words_are_uploaded_over_a_rivals_change(staffed, open_console, room):
    address = f"/v1/words/{room}"
    staffed.api.put(address, json={"words": ["old"], "room": room})
    tab = open_console(f"words/{room}")
    tab.expected_failures += 400, 409

    def upload(content):
        file = {"name": "words.txt", "mimeType": "text/plain", "buffer": content}
        tab.page.locator("[type=file]").set_input_files(file)

    upload(b"fine\nbro\x01ken\n")
    expect(tab.dialog.get_by_role("alert")).to_contain_text(re.compile("line 2", re.IGNORECASE))
    tab.page.keyboard.press("Escape")
    expect(tab.dialog).to_have_count(0)

    words = [f"w{number}" for number in range(100_000)]
    upload("\n".join(words).encode())
    tab.press("Replace the words", tab.dialog)
    expect(tab.page.locator(".heading")).to_contain_text("100,000 added, 1 removed")
    expect(tab.page.locator(".chips li")).to_have_count(100)
    tab.page.get_by_label("Word", exact=True).fill("w99999")
    expect(tab.page.locator(".chips li")).to_have_text(["w99999"])

    staffed.api.patch(address, json={"category": "rival"})
    tab.press("Save")
    tab.press("Replace", tab.dialog)
    expect(tab.toasts).to_contain_text("Saved as version 3")
    assert staffed.api.get(address).json()["words"] == words
    expect(try_line(tab, "old w54321")).to_contain_text("old ******")
    staffed.api.delete(address)


def test_a_draft_shows_the_common_words_and_the_chat_that_it_would_hit(staffed, open_console, room):
    for text in ("first <b>class</b>", "hello"):
        say(staffed, room, "bo", text)
    tab = open_console(f"words/{room}")
    tab.page.get_by_label("Room", exact=True).fill(room)
    tab.add_word("ass")
    reach = tab.card("What it would hit")
    expect(reach).to_contain_text("0 of 2 recent lines")
    tab.page.get_by_label("Anywhere").check()
    expect(reach).to_contain_text("1 of 2 recent lines")
    expect(reach).to_contain_text("first <b>class</b>")
    expect(reach.get_by_role("row").nth(1)).to_contain_text("dassGerman")
    tab.press("Save")
    expect(tab.toasts).to_contain_text("Saved as version 1")
    assert say(staffed, room, "bo", "a pass")["text"] == "a ****"
