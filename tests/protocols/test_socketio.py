"""The Engine.IO and Socket.IO machines, and plain WebSocket frames."""

from collections import deque
from contextlib import suppress
from functools import partial

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from socketio.packet import Packet as StockPacket
from wsproto.frame_protocol import FrameProtocol

from hubbub_protocols import engineio
from hubbub_protocols.engineio import Heartbeat, PeerError, Polling, State, Timing
from hubbub_protocols.plain_frames import Stop, take_message
from hubbub_protocols.socketio import Connection, Kind, Packet, encode
from hubbub_protocols.wires import unframe

MESSAGES = st.text(st.characters(codec="utf-8", exclude_characters="\x1e")) | st.binary()
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**53), 2**53) | st.text(max_size=5) | st.binary(max_size=5),
    lambda values: (
        st.lists(values, max_size=3) | st.dictionaries(st.text("ab", max_size=2), values, max_size=3)
    ),
    max_leaves=8,
)


@given(st.lists(MESSAGES, min_size=1))
def test_messages_survive_a_payload_and_a_socket(messages):
    packets = list(map(engineio.encode_message, messages))
    assert [packet.data for packet in engineio.parse_payload(b"\x1e".join(packets))] == messages
    frames = map(unframe, map(engineio.as_websocket_frame, packets))
    assert [engineio.parse_packet(frame).data for frame in frames] == messages


@given(VALUES, st.sampled_from(["/", "/chat"]), st.none() | st.integers(0, 10**9))
def test_events_are_read_and_written_as_the_stock_library_does(value, namespace, ack):
    stock = StockPacket(Kind.EVENT.value, ["name", value], namespace, ack).encode()
    connection, packet = Connection(10_000, {namespace}), Packet(Kind.EVENT, ["name", value], namespace, ack)
    for message in stock if isinstance(stock, list) else [stock]:
        # An upgrade may come between any two messages.
        connection = msgspec.msgpack.decode(msgspec.msgpack.encode(connection), type=Connection)
        received = connection.receive(message)
    assert received == packet

    text, *attachments = encode(packet)
    read = StockPacket(encoded_packet=text)
    for attachment in attachments:
        read.add_attachment(attachment)
    assert (read.data, read.namespace or "/", read.id) == (packet.data, namespace, ack)


@given(st.lists(st.text('0123456-/,[]{}"a:', max_size=12) | st.binary(max_size=2)))
def test_any_messages_give_packets_or_a_peer_error(messages):
    connection = Connection(100, {"/"})
    with suppress(PeerError):
        assert all(packet is None or packet.kind in Kind for packet in map(connection.receive, messages))


@pytest.mark.parametrize(
    ("messages", "problem"),
    [
        (['511-["a"]'], "1-10 attachments"),
        (['52-["a"]', bytes(60), bytes(60)], "at most 100 bytes"),
        (['51-["a"]', '2["a"]'], "attachment is missing"),
        (['51-["a",{"_placeholder":true,"num":-1}]', b""], "names no attachment"),
        (['51-["a",' + "[" * 33 + "]" * 34, b""], "nested"),
        (["2[]"], "no EVENT"),
        (['4{"message":"x"}'], "no CONNECT_ERROR"),
    ],
)
def test_what_a_client_may_not_send(messages, problem):
    with pytest.raises(PeerError, match=problem):
        list(map(Connection(100, {"/"}).receive, messages))


def test_a_namespace_takes_events_only_while_it_is_connected():
    connection = Connection(100)
    assert connection.receive('2["a"]') is None
    connection.send(connection.receive("0"))
    assert connection.receive("0") is None
    assert connection.receive('2["a"]').data == ["a"]
    assert connection.receive("1").kind is Kind.DISCONNECT
    assert connection.receive('2["a"]') is None


def test_a_heartbeat_pings_once_and_lives_on_only_by_answers():
    heartbeat = Heartbeat(Timing(20, 30), 0)
    heartbeat.pong(15)
    assert [heartbeat.should_ping(now) for now in (19, 20, 21)] == [False, True, False]
    assert [heartbeat.is_dead(now) for now in (49, 50)] == [False, True]
    heartbeat.pong(45)
    assert (heartbeat.is_dead(94), heartbeat.should_ping(64), heartbeat.should_ping(65)) == (
        False,
        False,
        True,
    )


@given(st.lists(st.sampled_from(["push", "push", "poll", "claim", "probe", "upgrade", "abandon", "wait"])))
def test_polling_hands_on_each_packet_once_and_upgrades_only_after_a_timely_probe(steps):
    machine, now, pushed, polled, taken = Polling(deque()), 0, [], [], []
    for step in steps:
        if step == "push":
            pushed.append(b"4%d" % len(pushed))
            machine.push(pushed[-1])
        elif step == "poll":
            machine.begin_poll()
            polled += [packet for packet in machine.end_poll(2).split(b"\x1e") if packet != b"6"]
        elif step in ("wait", "abandon"):
            now += 10 * (step == "wait")
            if step == "abandon":
                machine.abandon_upgrade()
            taken = taken if "upgrade" in taken else []
        else:
            due = step == ["claim", "probe", "upgrade", None][len(taken)]
            assert (machine.claim(now, 10) if step == "claim" else getattr(machine, step)(now)) == due
            taken += [step] * due
    assert [*polled, *machine.packets] == pushed
    assert machine.size == sum(map(len, machine.packets))
    assert (machine.state(now) is State.UPGRADED) == ("upgrade" in taken)


@given(st.lists(MESSAGES | st.none() | st.integers(120, 300).map(bytes)), st.integers(1, 200))
def test_plain_frames_are_read_however_they_are_cut(messages, step):
    client = FrameProtocol(client=True, extensions=[])
    wire = b"".join(client.pong(b"x") if each is None else client.send_data(each) for each in messages)
    buffer, read = bytearray(), []
    for start in range(0, len(wire), step):
        buffer += wire[start : start + step]
        read += iter(partial(take_message, buffer, 10_000), Stop.NEED_DATA)
    assert (read, buffer) == ([each for each in messages if each is not None], b"")


@pytest.mark.parametrize(
    "frame",
    [
        b"\x01\x81\0\0\0\0a",  # a fragment
        b"\x89\x80\0\0\0\0",  # a ping
        b"\xc1\x80\0\0\0\0",  # a reserved bit
        b"\x81\x01a",  # no mask
        b"\x81\x81\0\0\0\0\xff",  # not UTF-8
        b"\x81\xfe\0\x01\0\0\0\0a",  # a length in too many bytes
        b"\x8a\xfe\0\x7e",  # a long pong
        b"\x82\xfe\xff\xff",  # past the limit
    ],
)
def test_any_other_frame_is_left_whole_for_the_library(frame):
    assert (take_message(buffer := bytearray(frame), 1000), buffer) == (Stop.NOT_PLAIN, frame)
