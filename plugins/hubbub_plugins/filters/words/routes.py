"""What `/v1/words` has beyond any rulebook's routes."""

from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import trio

from hubbub import (
    PLAIN,
    Caller,
    Cause,
    Edition,
    Node,
    Refusal,
    RoomName,
    Route,
    Rulebook,
    RulesName,
    RulesSummary,
    UnreadableFile,
    check_room_name,
    documented,
    read_body,
    read_text_file,
    shaped_like,
)

from .filter import Lists, preview_verdict
from .lists import Action, Document, Word, WordList, compile_list, decode_document
from .reach import Survey, WordReach
from .reader import read_list
from .room_lists import RoomLists

CONSOLE = Path(__file__).with_name("console")
MAX_CHANGES = 1000
MAX_UPLOAD = 4 << 20
Words = Annotated[list[Word], msgspec.Meta(max_length=MAX_CHANGES)]


class WordChanges(msgspec.Struct, forbid_unknown_fields=True):
    """It names at least one word. With `missing_ok`, a word to remove need not be in the list."""

    add: Words = []
    remove: Words = []
    missing_ok: bool = False


class WordPreview(msgspec.Struct, forbid_unknown_fields=True):
    """A `draft` is a list that is not pushed yet, and takes the place of the list called `name`."""

    text: Annotated[str, msgspec.Meta(max_length=16_000)]
    room: RoomName | None = None
    draft: Annotated[msgspec.Raw, shaped_like(Document)] = msgspec.field(default_factory=msgspec.Raw)
    name: str = "draft"


class WordDraft(msgspec.Struct, forbid_unknown_fields=True):
    """A list that is not pushed yet, and the `name` of any that it would replace."""

    draft: Annotated[msgspec.Raw, shaped_like(Document)]
    name: str = "draft"


class WordListSummary(RulesSummary):
    about: str
    words: int
    action: Action
    category: str
    anywhere: bool
    pinyin: bool
    homophones: bool


def list_routes(node: Node, rulebook: Rulebook[WordList], rooms: RoomLists) -> list[Route]:
    @documented(
        "changeWords",
        path={"name": RulesName},
        body=WordChanges,
        example={"add": ["drat"], "remove": ["heck"]},
        answer=WordListSummary,
        errors={404: "`not_found`: there is no such list, or it lacks a word to remove.", 409: "`conflict`."},
    )
    async def change_words(name: str) -> dict[str, Any]:
        """Add or remove single words, as a list's next version."""
        changes = await read_body(WordChanges)
        if not (changes.add or changes.remove):
            raise Refusal("bad_request", "name some words to `add` or `remove`")
        return await rulebook.amend(
            name, lambda stored: _apply(changes, stored), add=changes.add[:20], remove=changes.remove[:20]
        )

    @documented(
        "previewWords",
        callers="scope",
        body=WordPreview,
        example={"text": "well, darn", "room": "show"},
        answer={
            "verdict": Literal["rewrite", "flag", "hold", "reject"] | None,
            "text": str,
            "causes": list[Cause],
        },
    )
    async def preview(caller: Caller) -> dict[str, Any]:
        """Show what the word lists would make of a line.

        Nothing is sent or counted. A `draft` needs the same power as having no `room`.
        """
        asked = await read_body(WordPreview)
        caller.require(asked.room)
        lists = list(rulebook.for_room(asked.room))
        if asked.draft:
            caller.require(None)
            lists = await _with_draft(lists, bytes(asked.draft), asked.name, asked.room)
        if asked.room and (own := await rooms.in_force(asked.room)):
            lists.append(own)
        verdict = preview_verdict(lists, asked.text)
        return {
            "verdict": verdict and type(verdict).__name__.lower(),
            "text": getattr(verdict, "text", asked.text),
            "causes": caller.visible_causes(verdict.causes) if verdict else [],
        }

    @documented(
        "findWordReach", body=WordDraft, example={"draft": {"words": ["darn", "heck*"]}}, answer=WordReach
    )
    async def reach() -> dict[str, Any]:
        """Show the commonest words and the recent chat that a list would hit.

        Nothing is stored or counted. What other lists allow is left out.
        """
        asked = await read_body(WordDraft)
        draft = await _draft(asked.name, bytes(asked.draft))
        if objections := draft.rules.objections:
            raise Refusal("bad_rules", "; ".join(objections)[:500])
        found = WordReach() if draft.rules.action == "allow" else await Survey(node, rulebook, draft).run()
        return dict(msgspec.to_builtins(found))

    return [
        *rulebook.routes(
            "word list", Document, WordListSummary, {"words": ["darn", "heck"], "category": "swearing"}
        ),
        Route("POST", "/v1/words/<name>/changes", change_words, scope="moderate"),
        Route("POST", "/v1/word-preview", preview, "staff", console_page=CONSOLE, scope="moderate"),
        Route("POST", "/v1/word-reach", reach, scope="moderate"),
        Route("POST", "/v1/word-files", read_upload, scope="moderate"),
    ]


@documented(
    "readWordFile",
    query={"plain": str, "encoding": str},
    body=Annotated[str, msgspec.Meta(extra_json_schema={"format": "binary"})],
    example="darn\nheck\n",
    accepts=["application/octet-stream"],
    answer={"encoding": str, "words": list[Word], "layout": str},
)
async def read_upload() -> dict[str, Any]:
    """Read the words in a file, whatever its encoding and layout.

    Nothing is stored. The file is at most 4 MiB. With `plain=1`, each line is one word, whatever it looks
    like. `encoding`, such as `cp1251`, is for a file that is too short to tell.
    """
    import quart  # slow to import, and `hubbub words` does without

    content = await quart.request.data
    if len(content) > MAX_UPLOAD:
        raise Refusal("too_large", f"past {MAX_UPLOAD >> 20} MiB, use `hubbub words push`")

    def read() -> dict[str, Any]:
        file = read_text_file(Path("upload"), content, encoding=encoding)
        return {"encoding": file.encoding, **read_list(file, plain=plain)._asdict()}

    plain, encoding = quart.request.args.get("plain") == "1", quart.request.args.get("encoding")
    try:
        return await trio.to_thread.run_sync(read)
    except UnreadableFile as error:
        raise Refusal("bad_file", error.problem.removesuffix(" with --encoding")) from None
    except LookupError as error:
        raise Refusal("bad_request", str(error)) from None


async def _draft(name: str, document: bytes) -> Edition[WordList]:
    try:
        if (room := decode_document(document).room) is not None:
            check_room_name(room)
        return Edition(name, 0, room, False, await compile_list(document))
    except ValueError as error:
        raise Refusal("bad_rules", str(error)[:500]) from None


async def _with_draft(lists: Lists, document: bytes, name: str, room: str | None) -> list[Edition[WordList]]:
    """The draft takes the place of the list of its name."""
    draft = await _draft(name, document)
    others = [edition for edition in lists if edition.name != name]
    return [*others, draft] if draft.room in (None, room) else others


def _apply(changes: WordChanges, stored: bytes) -> bytes:
    document = decode_document(stored)
    words = document.words
    add, remove = ([" ".join(word.split()) for word in some] for some in (changes.add, changes.remove))
    if remove:
        # A few calls for the whole list. A word is removed as it was listed, but for its case and spacing.
        spaced = " ".join("\0".join(words).lower().split())
        lowered = spaced.replace(" \0", "\0").replace("\0 ", "\0").split("\0") if words else []
        unwanted = {word.lower() for word in remove}
        if not changes.missing_ok and (absent := unwanted.difference(lowered)):
            raise Refusal("not_found", f"the list does not have {min(absent)!r}")
        words = [word for word, lower in zip(words, lowered, strict=True) if lower not in unwanted]
    present = set(add).intersection(words)
    added = [word for word in dict.fromkeys(add) if word not in present]
    if not all(PLAIN.apply(word).strip() for word in added):
        raise Refusal("bad_request", "a word cannot be blank")
    document.words = words + added
    return msgspec.json.encode(document)
