"""permessage-deflate's offers, and both readers of what a client deflates."""

import tracemalloc
import zlib
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st
from wsproto.events import CloseConnection, Message
from wsproto.extensions import PerMessageDeflate
from wsproto.frame_protocol import FrameProtocol

from hubbub import Followed
from hubbub.transports.full_frames import FullReader
from hubbub_protocols.deflate import Inflater, agree
from hubbub_protocols.plain_frames import Stop, take_message
from tests.viewers import deflated, masked

NAME, LIMIT = "permessage-deflate", 3000
offers = st.fixed_dictionaries(
    {},
    optional={
        "server_no_context_takeover": st.none(),
        "client_no_context_takeover": st.none(),
        "server_max_window_bits": st.integers(9, 15),
        "client_max_window_bits": st.none() | st.integers(8, 15),
    },
)
# Long and alike, so that later ones refer to earlier ones from all over the window.
noise = st.builds(lambda seed, size: seed.randbytes(size), st.randoms(), st.sampled_from([0, 5, 130, 600]))
messages = st.lists(noise | st.text(), min_size=1, max_size=4).flatmap(
    lambda pool: st.lists(st.sampled_from(pool), max_size=12)
)


def spell(offer, gap="", quote=""):
    parts = [
        key if value is None else f"{key}{gap}={gap}{quote}{value}{quote}" for key, value in offer.items()
    ]
    return f"{gap};{gap}".join([NAME, *parts])


@given(offers, st.sampled_from(["", " ", "\t"]), st.sampled_from(["", '"']))
def test_an_answer_keeps_within_its_offer(offer, gap, quote):
    answer, deflation, window = agree(spell(offer, gap, quote))
    name, *parts = answer.split("; ")
    stated = {key: int(value or 0) for key, _, value in (part.partition("=") for part in parts)}
    assert (name, stated.keys()) == (NAME, offer.keys() - {"client_no_context_takeover"})
    assert all(value <= (offer[key] or 15) for key, value in stated.items())
    assert deflation.bits <= stated.get("server_max_window_bits", 15)
    assert deflation.takeover == ("server_no_context_takeover" not in offer)
    assert window >= 1 << stated.get("client_max_window_bits", 15)


@pytest.mark.parametrize(
    "offer",
    [
        "",
        "x-webkit-deflate-frame",
        f"{NAME};",
        f"{NAME}; unknown",
        f"{NAME}; server_max_window_bits",
        f"{NAME}; server_max_window_bits=8",
        f"{NAME}; server_max_window_bits=16",
        f"{NAME}; client_max_window_bits=010",
        f"{NAME}; client_max_window_bits=",
        f'{NAME}; client_max_window_bits="10',
        f"{NAME}; server_no_context_takeover=1",
        f"{NAME}; client_max_window_bits; client_max_window_bits=9",
    ],
)
def test_an_offer_that_cannot_be_met_gives_way_to_the_next(offer):
    assert agree(offer) is None
    assert agree(f"{offer}, {NAME}; server_no_context_takeover, {NAME}").deflation.takeover is False


@given(st.lists(st.sampled_from([NAME, "client_max_window_bits", *';,=" 9\r\n']) | st.text(max_size=2)))
def test_no_noise_gets_into_an_answer(pieces):
    if agreement := agree("".join(pieces)):
        assert agree(agreement.answer) == agreement


def read_quickly(wire, window):
    buffer = bytearray(wire)
    reads = iter(partial(take_message, buffer, LIMIT, inflater := Inflater(window)), Stop.NEED_DATA)
    read = []
    for message in reads:
        if message is Stop.NOT_PLAIN:
            return read + read_fully(bytes(buffer), inflater)
        read.append(message)
    return read


def read_fully(wire, inflater, step=1 << 20):
    """The messages, and then the close code if a frame was broken."""
    reader, read, parts = FullReader(Followed(LIMIT), inflater, None), [], []
    for start in range(0, len(wire), step):
        reader.receive_data(wire[start : start + step])
        for event in reader.events():
            if isinstance(event, CloseConnection):
                return [*read, reader.fault]
            if isinstance(event, Message):
                parts.append(event.data)
                if event.message_finished:
                    read.append(parts[0][:0].join(parts))
                    parts = []
    return read


def wsproto_client(offer):
    """Gives it with the window that the node keeps for it."""
    extension, agreement = PerMessageDeflate(), agree(spell(offer))
    extension.finalize(agreement.answer)
    return FrameProtocol(client=True, extensions=[extension]), agreement.client_window


@given(messages, st.sampled_from([9, 11, None]), st.randoms(), st.integers(1, 900))
def test_both_readers_get_what_wsproto_sent(sent, bits, dice, step):
    client, window = wsproto_client({"client_max_window_bits": bits} if bits else {})
    plain, wire = FrameProtocol(client=True, extensions=[]), b""
    for message in sent:
        writer = dice.choice([client, client, plain])
        if dice.random() < 0.1:
            wire += writer.send_data(message[:3], fin=False) + writer.ping(b"")
            message = message[3:]
        wire += writer.send_data(message)
    assert read_quickly(wire, window) == read_fully(wire, Inflater(window), step) == sent


@given(messages, st.integers(0), st.integers(1, 255))
def test_both_readers_make_the_same_of_a_damaged_byte(sent, at, flip):
    client, window = wsproto_client({})
    wire = bytearray().join(map(client.send_data, [*sent, "last"]))
    wire[at % len(wire)] ^= flip
    quick, full = read_quickly(wire, window), read_fully(bytes(wire), Inflater(window))
    assert quick == full


@pytest.mark.parametrize(("size", "read"), [(LIMIT, "x" * LIMIT), (LIMIT + 1, 1009)], ids=["at", "past"])
def test_the_limit_is_on_the_inflated_size(size, read):
    assert read_quickly(masked(deflated(b"x" * size), 0xC1), 512) == [read]


def test_a_bomb_is_inflated_only_up_to_the_limit():
    bomb = masked(deflated(bytes(2 << 20)), 0xC2)
    tracemalloc.start()
    try:
        assert read_quickly(bomb, 512) == [1009]
        assert tracemalloc.get_traced_memory()[1] < 200_000
    finally:
        tracemalloc.stop()


def test_deflated_bytes_that_never_become_a_message_are_not_collected():
    empty_blocks = b"\x00\x00\x00\xff\xff" * 100
    assert read_quickly(masked(empty_blocks, 0x41) + masked(empty_blocks, 0x00) * 20, 512) == [1009]


def test_a_message_may_end_with_a_final_block_and_is_still_context():
    hello = zlib.compress(b"Hello", wbits=-15) + b"\x00"
    wire = masked(hello, 0xC1) + masked(bytes.fromhex("f200110000"), 0xC1)
    assert read_quickly(wire, 512) == ["Hello", "Hello"]


def test_a_message_is_not_cut_short_at_a_final_block():
    both = zlib.compress(b"one", wbits=-15) + deflated(b"two")
    assert read_quickly(masked(both, 0xC1), 512) == [1007]
