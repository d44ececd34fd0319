import json

import msgpack
import pytest
from hypothesis import given
from hypothesis import strategies as st
from wsproto.connection import Connection, ConnectionType

from hubbub_protocols.codecs import JSON, MSGPACK
from hubbub_protocols.commands import CommandParser, Send
from hubbub_protocols.cursors import Cursor, CursorCodec, Position
from hubbub_protocols.errors import Refusal
from hubbub_protocols.events import check_data
from hubbub_protocols.handshake import accept
from hubbub_protocols.names import is_room_name
from hubbub_protocols.signing import BadSignature, Signer
from hubbub_protocols.wires import SSE, WEBSOCKET, Place, SseReader

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3),
)
texts = st.text(st.characters(codec="utf-8") | st.sampled_from("\n\r\0\u2028\x85:"))
naturals = st.integers(0, 2**53)
cursors = st.builds(Cursor, st.text(), st.builds(Position, naturals, naturals), naturals)
CURSORS = CursorCodec("secret")


@pytest.mark.parametrize("name", ["a", "7", "直播间-1", "हिन्दी", "a_b.c:d", "x" * 128, "@ana", "@auth0|1/2"])
def test_room_names(name):
    assert is_room_name(name)


@pytest.mark.parametrize(
    "name", ["", "-a", "a b", "a/b", "a\n", "{a}", "*", "x" * 129, "@", "@a\0", "a\ud800"]
)
def test_not_room_names(name):
    assert not is_room_name(name)


@given(st.binary() | st.text(), st.sampled_from([JSON, MSGPACK]))
def test_noise_is_refused_with_a_frame_that_can_be_sent(raw, codec):
    with pytest.raises(Refusal) as refusal:
        CommandParser().parse(raw, codec)
    assert codec.decode(codec.encode(refusal.value.frame()))["error"] == "bad_command"


@given(texts, texts)
def test_both_codecs_read_a_command_alike(room, text):
    command = {"op": "send", "room": room, "text": text, "ref": "r", "unknown": 1}
    assert CommandParser().parse(json.dumps(command), JSON) == Send(room, text, "r")
    assert CommandParser().parse(msgpack.packb(command), MSGPACK) == Send(room, text, "r")


@given(st.dictionaries(st.text(max_size=4), values, max_size=3))
def test_data_that_passes_survives_both_codecs(data):
    try:
        check_data(data, 2048)
    except Refusal:
        return
    assert msgpack.unpackb(MSGPACK.encode(JSON.decode(JSON.encode(data)))) == data


@given(st.lists(st.dictionaries(texts, texts, max_size=2), max_size=20))
def test_a_batch_built_from_parts_decodes_whole(events):
    for codec, decode in ((JSON, json.loads), (MSGPACK, msgpack.unpackb)):
        batch = codec.batch({"room": "r"}, [codec.encode(event) for event in events])
        assert decode(codec.array([batch, batch])) == [{"room": "r", "events": events}] * 2


@pytest.mark.parametrize("size", [0, 123, 124, 65_533, 65_534, 70_000])
def test_wsproto_reads_our_websocket_frames(size):
    client = Connection(ConnectionType.CLIENT)
    client.receive_data(WEBSOCKET[JSON].pack("x" * size))
    assert [json.loads(event.data) for event in client.events()] == ["x" * size]


@given(st.lists(texts, max_size=5), st.integers(1, 30))
def test_no_text_breaks_out_of_a_server_sent_event(lines, step):
    wire = SSE[True, False]
    stream = wire.heartbeat.join(wire.wrap(JSON.encode(line), Place("room", "cursor")) for line in lines)
    reader = SseReader()
    events = [event for at in range(0, len(stream), step) for event in reader.feed(stream[at : at + step])]
    assert [json.loads(event) for event in events] == lines
    assert stream.decode().splitlines() == stream.decode().split("\n")[:-1]


@given(cursors)
def test_a_cursor_round_trips(cursor):
    assert CURSORS.decode(CURSORS.encode(cursor)) == cursor


@given(cursors, st.integers(0, 1000), st.characters())
def test_any_change_to_a_cursor_is_noticed(cursor, at, character):
    text = CURSORS.encode(cursor)
    at %= len(text)
    changed = text[:at] + (character if character != text[at] else "") + text[at + 1 :]
    with pytest.raises(Refusal, match="damaged"):
        CURSORS.decode(changed)


def test_a_format_1_cursor_stays_readable():
    assert CURSORS.decode("lQGkc2hvdwfPAAZb_tol4AACLxUeBtioXr8") == Cursor(
        "show", Position(7, 1_790_000_000_000_000), 2
    )


def test_a_signature_holds_for_one_purpose():
    with pytest.raises(BadSignature):
        Signer("secret", "session", 8).verify(Signer("secret", "cursor", 8).sign(b"x"))


def test_the_handshake_in_the_standard():
    headers = {
        "upgrade": "WebSocket",
        "connection": "keep-alive, Upgrade",
        "sec-websocket-version": "13",
        "sec-websocket-key": "dGhlIHNhbXBsZSBub25jZQ==",
    }
    response, msgpack, _ = accept(headers)
    assert b"Sec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n\r\n" in response
    assert not msgpack
    assert accept(headers | {"sec-websocket-protocol": "chat, hubbub.msgpack"})[1]
    for name in headers:
        with pytest.raises(Refusal):
            accept(headers | {name: "8"})
