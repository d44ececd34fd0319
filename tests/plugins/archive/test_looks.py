import pytest
from hypothesis import given
from hypothesis import strategies as st

from hubbub import Message, Rewrite
from hubbub_plugins.archive.danmaku import check
from hubbub_plugins.archive.looks import read_color, read_mode

COLORS = {
    "#FF8000": 0xFF8000,
    "ff8000": 0xFF8000,
    "#f80": 0xFF8800,
    "#ff800080": 0xFF8000,
    "Red": 0xFF0000,
    "rebeccapurple": 0x663399,
    "rgb(255, 128, 0)": 0xFF8000,
    "rgba(255 128 0 / 20%)": 0xFF8000,
    "hsl(120, 100%, 50%)": 0x00FF00,
    0: 0,
    -65536: 0xFF0000,
    0xFFFF8000: 0xFF8000,
    255.0: 0x0000FF,
    16777215: 0xFFFFFF,
}
MODES = {
    "scroll": ["scroll", "right", "RTL", 0, 3],
    "top": ["top", "Top", 1, 1.0, "1", 5],
    "bottom": ["bottom", 2, 4],
    "ltr": ["ltr", 6],
}


def reason(**data):
    verdict = check(Message("hi", "show", "ana", data=data))
    return verdict and verdict.reason


@pytest.mark.parametrize(("color", "meant"), COLORS.items())
def test_a_colour_passes_in_any_players_spelling(color, meant):
    assert (reason(color=color), read_color(color)) == (None, meant)


@pytest.mark.parametrize("meant", MODES)
def test_so_does_a_mode(meant):
    assert {(reason(mode=mode), read_mode(mode)) for mode in MODES[meant]} == {(None, meant)}


@pytest.mark.parametrize(
    ("key", "values"),
    [
        (
            "color",
            [
                "4294967296",
                "#12",
                "#gggggg",
                "#ffffff\n;",
                "red;top:0",
                "url(x)",
                "<b>",
                "(" * 64,
                "currentcolor",
            ],
        ),
        ("color", [-(1 << 32), 1 << 32, 1.5, True, ["red"], "rgb(0,0,0" + " " * 64 + ")"]),
        ("mode", ["sideways", "special", 7, 8, 99, -1, 1.5, True, ["top"], {}]),
        ("time", [-0.001, 1e13, 1e308, "-1", "nan", "1e999", "soon", True, [1]]),
    ],
)
def test_what_no_player_could_mean_is_refused(key, values):
    assert [value for value in values if reason(**{key: value}) != f"bad_{key}"] == []


@pytest.mark.parametrize(
    ("sent", "seen"),
    [
        ({"time": "12.5", "color": "16777215", "size": "9"}, {"time": 12.5, "color": 0xFFFFFF, "size": "9"}),
        ({"time": " 0 ", "color": "123456"}, {"time": 0, "color": "123456"}),
        ({"time": "", "color": "", "mode": " "}, {}),
    ],
)
def test_quoted_numbers_are_unquoted_and_empty_values_dropped(sent, seen):
    assert check(Message("hi", "show", "ana", data=sent)) == Rewrite("hi", data=seen)


def test_times_nulls_and_other_keys_pass():
    assert [reason(time=time) for time in (0, 12.5, 1_790_000_000.25, None)] == [None] * 4
    assert reason(color=None, mode=None, size="huge", type=[7]) is None


@given(
    st.sampled_from(["rgb", "hsl", "hwb", "lab", "oklch", "color", "#"]),
    st.lists(
        st.sampled_from(["1e999", "-3", "none", "50%", "1turn", ",", "/", "srgb", "(", "\\", "\0"]),
        max_size=6,
    ),
)
def test_any_text_is_a_colour_or_is_refused(function, parts):
    color = read_color(f"{function}({' '.join(parts)})")
    assert color is None or 0 <= color <= 0xFFFFFF
