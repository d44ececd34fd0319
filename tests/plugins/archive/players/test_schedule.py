"""`followComments`, on a clock and a chat that the test drives."""

import pytest

from hubbub_plugins.archive.looks import read_color

from ..archived import line
from ..test_looks import COLORS, MODES

pytestmark = pytest.mark.xdist_group("archive-players")

NOW = 1_790_000_000
PLAY = """async ([node, steps, options]) => {
  const { followComments } = await import(`${node}/danmaku/comments.js`);
  let [now, position, shown, listener] = [null, NaN, [], null];
  const chat = {
    on: (_, given) => void (listener = given), join() {}, now: () => 1790000000000, user: { id: "me" },
    send: async (_room, _text, data) => shown.push(data),
  };
  const show = (comment) => void shown.push(comment);
  const picture = { clock: () => now, position: () => position };
  const comments = followComments({ room: "show", chat, ...picture, show, ...options });
  let hidden = false;
  Object.defineProperty(document, "hidden", { get: () => hidden, configurable: true });
  for (const step of steps) {
    if (step === "send") await comments.send("hi");
    else if (step === "hide" || step === "return") hidden = step === "hide";
    else if (typeof step === "number") (now = step), comments.add([]);
    else if ("position" in step) ({ now, position } = step), comments.add([]);
    else listener({ room: "show", ...(Array.isArray(step) ? { events: step } : step) });
  }
  comments.close();
  return shown;
}"""


@pytest.fixture(scope="module")
def play(browser, node):
    """Steps are where the picture is, what arrives, or what the viewer does. Gives what was shown."""
    page = browser.new_page()
    page.goto(f"{node.url}/healthz")
    yield lambda *steps, **options: page.evaluate(PLAY, [node.url, steps, options])
    page.close()


def fresh(text, user="ana", **data):
    return line(text, NOW * 1000, user, **data)


def old(*events):
    return {"events": events, "history": True}


def at(now, position):
    return {"now": now, "position": position}


twice, doomed = fresh("twice", time=11), fresh("doomed", time=11)
CASES = {
    "waits": ([10, [fresh("a", time=11)], 10.9], ""),
    "in order of time": (
        [10, [fresh("b", time=11.5), fresh("a", time=11), fresh("c", time=11.5)], 11.2, 12],
        "a b c",
    ),
    "at the very start": ([0, [fresh("a", time=0)], 0.01], "a"),
    "a little late": (
        [100, [fresh("a", time=71), fresh("stale", time=69), fresh("mine", "me", time=1)]],
        "a mine",
    ),
    "one's own while paused": ([10, [fresh("a", "me", time=10), fresh("waits", time=10)]], "a"),
    "one's own, rounded up, once a pass": (
        [9.9996, [fresh("a", "me", time=10)], 9.9998, 10.1, [fresh("b")], 9, 10.1],
        "a b a",
    ),
    "history only in its turn": (
        [10, {"events": [fresh("past", time=9), fresh("a", time=11)], "history": True}, 11.1],
        "a",
    ),
    "no backlog after a lost connection": ([10, [line("old", (NOW - 60) * 1000, time=9)]], ""),
    "no backlog after a seek": ([10, [fresh("skipped", time=11), fresh("a", time=59.5)], 60], "a"),
    "no backlog in a hidden tab": (
        [10, "hide", [fresh("unseen"), fresh("unseen", time=11)], 12, "return", 12.1],
        "",
    ),
    "again after seeking back": ([10, [fresh("a", time=11)], 11.1, 10, 11.1], "a a"),
    "not again when dates jitter": ([10, [fresh("a", time=11)], 11.1, 10.9, 11.2], "a"),
    "once if it comes twice": ([10, [twice], [twice], 11.1], "twice"),
    "at once with no timeline": ([[fresh("a", time=500)]], "a"),
    "at once with no time and no dates": ([10, [fresh("a")]], "a"),
    "with no time, waits for its date": ([NOW - 20, [fresh("a")], NOW - 19], ""),
    "deleted while it waits": (
        [10, [doomed], [{"kind": "delete", "target": doomed["id"]}], [doomed], 12],
        "",
    ),
    "a purge spares what follows": (
        [10, [fresh("before"), {"kind": "delete", "user": "ana"}, fresh("a")]],
        "a",
    ),
    "all that a break left out, even if it is read late": (
        [at(10, 0), [fresh("a", time=15)], at(11, 1), at(40, 1.1), old(fresh("b", time=20))],
        "a b",
    ),
    "none of that after a seek": (
        [at(10, 0), [fresh("a", time=15)], at(11, 1), at(11, 9), at(40, 9.1), old(fresh("b", time=20))],
        "",
    ),
    "deleted before it is read": ([10, [{"kind": "delete", "target": doomed["id"]}], old(doomed), 12], ""),
    "an earlier purge spares it": (
        [10, old(fresh("a", time=11)), old({"kind": "delete", "user": "ana", "at": 1}), 12],
        "a",
    ),
    "another room": ([10, {"room": "other", "events": [fresh("a")]}], ""),
    "a flood is cut": ([10, [*(fresh("a") for _ in range(80)), fresh("mine", "me")]], "a " * 50 + "mine"),
}


@pytest.mark.parametrize("case", CASES)
def test_when_a_comment_is_shown(play, case):
    steps, expected = CASES[case]
    assert [each["text"] for each in play(*steps)] == expected.split()


def test_what_is_furthest_from_the_picture_is_forgotten_first(play):
    many = [{"kind": "chat", "id": str(n), "text": "a", "data": {"time": 100 + n}} for n in range(20_005)]
    shown = play(99, many, 100.5, 20_098.5, 20_101.5, 20_103.5, 20_105)
    assert [each["time"] for each in shown] == [100, 20_097, 20_098]


def test_a_comment_is_sent_for_the_picture_or_for_the_live_edge(play):
    assert play("send", 12.3456, "send", NOW, "send") == [{}, {"time": 12.346}, {"time": NOW}]
    assert play(12, "send", NOW, "send", atEdge=True) == [{"time": 12}, {}]


def test_the_page_reads_the_spellings_that_the_node_accepts(play):
    shown = play([fresh("a", color=color) for color in COLORS])
    assert [each["color"] for each in shown] == [f"#{read_color(color):06x}" for color in COLORS]
    for meant, spellings in MODES.items():
        shown = play([fresh("a", mode=mode) for mode in spellings])
        assert {each["mode"] for each in shown} == {meant.replace("ltr", "scroll")}
