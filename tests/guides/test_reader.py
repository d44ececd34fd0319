"""A page that is wrong fails its test."""

import pytest

from tests.harness import ROOT

from .reader import follow, is_as_shown


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "page.md").write_text(f"{text}\n\n```sh\necho last\n```\n")
        return follow(tmp_path / "page.md", tmp_path)

    return read


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("```sh\nfalse\ntrue\n```", "This failed"),
        ("```sh\nfalse | cat\n```", "This failed"),
        ("```console\n$ echo one\ntwo\n```", "The page shows"),
        ("```console\necho one\n```", "take or skip"),
        ("```python\nprint()\n```", "take or skip"),
        ("    indented", "take or skip"),
    ],
)
def test_a_wrong_block_fails(read, text, complaint):
    with pytest.raises(AssertionError, match=complaint), read(text) as reader:
        reader.run("last")


def test_a_block_that_is_left_over_fails(read):
    with pytest.raises(AssertionError, match="never came to"), read("```sh\necho first\n```") as reader:
        reader.run("first")


def test_the_terminal_keeps_its_folder_and_variables(read):
    text = "```sh\nmkdir a; cd a; B=b\n```\n```text\n# b.txt\nhi\n```\n```console\n$ cat ../a/$B.txt\nhi\n```"
    with read(text) as reader:
        assert reader.run("last") == "last\n"


@pytest.mark.parametrize(
    ("shown", "matches"),
    [("a 1\nb  2\nc 3", True), ("a …\n…", True), ("…\nc 3", True), ("a 1\nc 3", False), ("a … 3", False)],
)
def test_output_must_match_in_whole(shown, matches):
    assert is_as_shown("a 1\n\nb 2\nc 3\n", shown) == matches


def test_every_guide_has_a_test():
    for guide in (ROOT / "docs/guides").glob("*.md"):
        test = ROOT / f"tests/guides/test_{guide.stem.replace('-', '_')}.py"
        assert f'"docs/guides/{guide.name}"' in test.read_text()
