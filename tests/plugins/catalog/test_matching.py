import json
import random
from itertools import combinations

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hubbub_plugins.catalog.cli import catalog
from hubbub_plugins.catalog.match.index import CANDIDATES, Index
from hubbub_plugins.catalog.match.linking import Linker
from hubbub_plugins.catalog.match.model import Model
from hubbub_plugins.catalog.match.profiles import profile_of
from hubbub_plugins.catalog.records import to_record

STORY = "A lighthouse keeper's daughter sails north to find the island that her father drew on every chart."
ALIKE = {
    "year": 2015,
    "episodes": 12,
    "directors": ["Mori Aoi"],
    "actors": ["Ana Bell"],
    "description": STORY,
}
SECOND = ["第二季", "第2季", "第２期", "2期", "二期", "(第二季)", "第二部", "II", "Ⅱ", "2nd", "2"]
SECOND += ["Season 2", "season two", "S2", "S02", "2nd Season", "Second Season"]


def profile(site, title, **fields):
    return profile_of(site, to_record({"title": title, **fields}))


def score(one, other, ours=None, theirs=None):
    return Model().score(profile("a", one, **ours or {}), profile("b", other, **theirs or {}))


def works_of(*profiles):
    pairs = [(a, b) for a, b in combinations(range(len(profiles)), 2) if profiles[a].site != profiles[b].site]
    return sorted(Linker(Model(), dict(enumerate(profiles))).link(pairs))


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(records, *arguments):
        lines = (each if isinstance(each, bytes) else json.dumps(each).encode() for each in records)
        (tmp_path / "records.jsonl").write_bytes(b"\n".join(lines))
        return CliRunner().invoke(catalog, arguments or ["match", "records.jsonl"])

    return run


@pytest.mark.parametrize("stem", ["北海灯塔", "Northern Light"])
def test_all_spellings_of_a_season_are_one_season_and_never_another(stem):
    for one, other in combinations(SECOND, 2):
        assert score(f"{stem} {one}", f"{stem} {other}") > 0.9, (one, other)
    for second in SECOND:
        for other in ["", "第一季", "Season 1", "1st Season", "I", "第三季", "III", "Season 12", "第十二季"]:
            assert score(f"{stem} {second}", f"{stem} {other}", ALIKE, ALIKE) == 0, (second, other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("北海灯塔", "北海燈塔 第一季"),
        ("北海灯塔2", "北海灯塔第二季"),
        ("北海灯塔 第二十一季", "北海灯塔 Season 21"),
        ("北海灯塔 剧场版", "劇場版 北海燈塔"),
        ("北海灯塔 OVA", "北海灯塔OAD"),
        ("北海灯塔（粤语版）", "北海灯塔"),
        ("Long Tide, The (1987) (TV)", "The Long Tide (film)"),
        ("Long Tide: Part II", "Long Tide 2"),
        ("Long Tide S02E05", "Long Tide Season 2, Episode 5"),
        ("Salt &amp; Iron", "SALT AND IRON"),
        ("Mar?e basse, La", "La Marée basse"),
        ("Mon \\u00E9t\\u00E9", "Mon été"),
        ("Mon u00E9tu00E9", "Mon été"),
        ("Long Tide II The Return", "Long Tide 2: The Return"),
        ("The 40-Mile Tide", "40 Mile Tide, The"),
        ("灯塔夜话 2018-01-06", "灯塔夜话 20180106"),
        ("1914", "1914 (1931)"),
        ("!!!", "!!!"),
    ],
)
def test_titles_that_alone_make_a_match(one, other):
    assert score(one, other) >= 0.5


@pytest.mark.parametrize(
    ("one", "other", "feature"),
    [
        ("北海灯塔 OVA", "北海灯塔", "version"),
        ("北海灯塔 OVA", "北海灯塔 剧场版", "version"),
        ("Long Tide (Official Trailer)", "Long Tide", "version"),
        ("北海灯塔 粤语版", "北海灯塔（普通话）", "language"),
        ("Long Tide (English Dub)", "Long Tide [Japanese]", "language"),
        ("北海灯塔 前篇", "北海灯塔 后篇", "part"),
        ("北海灯塔（上）", "北海灯塔（下）", "part"),
        ("Long Tide Part 2", "Long Tide", "part"),
        ("Long Tide S02E05", "Long Tide S02E06", "part"),
        ("Long Tide Season 2", "Long Tide Part 3", "season"),
        ("Voyager 13", "Voyager 11", "season"),
        ("Long Tide II The Return", "Long Tide III The Return", "season"),
        ("Long Tide: The Final Season", "Long Tide", "season"),
        ("北海灯塔的守护者们 第二季", "北海灯塔的守护者", "season"),
        ("灯塔夜话 20180106", "灯塔夜话 20180113", "part"),
        ("Hulu2018", "Hulu2019", "part"),
        ("北海灯塔粤语", "北海灯塔国语", "language"),
        ("北海灯塔 特别篇", "北海灯塔 OVA", "version"),
    ],
)
def test_a_decisive_feature_outweighs_all_else(one, other, feature):
    why = Model().explain(profile("a", one, **ALIKE), profile("b", other, **ALIKE))
    assert (why["score"], why["conflict"]) == (0, feature)


@pytest.mark.parametrize(
    ("field", "one", "same", "other"),
    [("language", "国语", "zh-CN", "粤语"), ("channel", "电影", "Movie", "TV"), ("season", 2, "2", 3)],
)
def test_decisive_features_in_fields_of_their_own(field, one, same, other):
    assert score("Long Tide", "Long Tide", {field: one}, {field: same}) > 0.9
    assert score("Long Tide", "Long Tide", {field: one}, {field: other}) == 0


def test_a_sequels_alias_does_not_make_it_the_first_season():
    assert score("北海灯塔 归航", "北海灯塔", ALIKE | {"aliases": ["北海灯塔 第二季"]}, ALIKE) == 0
    assert score("北海灯塔 第二季", "北海灯塔", ALIKE | {"aliases": ["北海灯塔"]}, ALIKE) == 0


def test_a_later_season_is_not_the_first_under_its_translated_title():
    assert score("北海灯塔 第二季", "Northern Light", ALIKE, ALIKE | {"aliases": ["北海灯塔"]}) == 0


def test_a_season_is_the_part_of_that_number_only_in_the_same_year():
    assert score("Long Tide Season 2", "Long Tide Part 2", ALIKE, ALIKE) > 0.9
    assert score("Long Tide Season 2", "Long Tide Part 2", ALIKE, ALIKE | {"year": 2014}) == 0
    assert score("Long Tide Season 2", "Long Tide Part 2") == 0


def test_a_special_may_be_filed_under_any_channel():
    assert (
        score("北海灯塔 SP 归航", "北海灯塔 归航", ALIKE | {"episodes": 1}, {"channel": "TV", "episodes": 1})
        > 0.9
    )


@pytest.mark.parametrize(
    ("field", "one", "other"),
    [
        ("language", "N/A", "English"),
        ("language", "nl", "Dutch"),
        ("region", "未知", "日本"),
        ("actors", "内详", "内详"),
        ("directors", "N/A", "Mori Aoi"),
    ],
)
def test_a_placeholder_or_an_unknown_language_is_no_evidence(field, one, other):
    assert score("Long Tide", "Long Tides", {field: one}, {field: other}) == score("Long Tide", "Long Tides")


def test_a_site_may_list_one_season_under_several_spellings():
    titles = [
        profile(site, f"北海灯塔 {mark}")
        for site, mark in zip("abbb", ["第二季", "II", "2nd", ""], strict=True)
    ]
    assert works_of(*titles) == [[0, 1, 2], [3]]


def test_the_year_is_tolerant():
    scores = [score("Long Tide", "Long Tide", ALIKE, ALIKE | {"year": 2015 + gap}) for gap in (0, 1, 2, 10)]
    assert scores == sorted(scores, reverse=True)
    assert [each >= 0.5 for each in scores] == [True, True, True, False]


@pytest.mark.parametrize("field", [*ALIKE])
def test_a_missing_field_is_no_evidence(field):
    assert score("Long Tide", "Long Tides", {field: ALIKE[field]}) == score("Long Tide", "Long Tides")
    assert score("Long Tide", "Long Tides", *[{field: ALIKE[field]}] * 2) > score("Long Tide", "Long Tides")


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Winter Signal", "Winter Orchard"),
        ("Alpha Show Season 2", "Beta Show Season 2"),
        ("北海灯塔", "北海渔歌"),
    ],
)
def test_a_shared_word_year_and_director_do_not_make_a_match(one, other):
    crew = {name: ALIKE[name] for name in ("year", "directors", "episodes")}
    assert score(one, other, crew, crew) < 0.5


def test_clips_of_one_title_and_different_lengths_differ():
    assert score("My cat", "My cat", {"seconds": 61}, {"seconds": 62}) > 0.9
    assert score("My cat", "My cat", {"seconds": 61}, {"seconds": 300}) < 0.5


def test_each_record_goes_to_its_likeliest_work():
    assert works_of(
        profile("a", "Long Tide (1950)", actors=["Bell, Ana (I)"]),
        profile("a", "Long Tide (1987)", actors=["Okoro, Ben"]),
        profile("b", "Long Tide", actors=["Ben Chidi Okoro"]),
        profile("b", "Long Tide", actors=["Ana Bell"]),
    ) == [[0, 3], [1, 2]]


@pytest.mark.parametrize(
    "fields", [({"language": "粤语"}, {"language": "英语"}), ({"year": 1950}, {"year": 1987})]
)
def test_a_record_that_says_little_does_not_join_two_that_differ(fields):
    titles = [profile(site, "Long Tide", **each) for site, each in zip("abc", [*fields, {}], strict=True)]
    assert works_of(*titles) == [[0, 2], [1]]


def test_a_whole_is_one_work_with_its_parts_unless_they_have_better_matches():
    whole = profile("a", "北海灯塔", year=2015, episodes=3)
    parts = [profile("b", f"北海灯塔 第{number}章", year=2015, episodes=1) for number in "一二三"]
    assert works_of(whole, *parts) == [[0, 1, 2, 3]]
    assert works_of(whole, *parts, profile("b", "北海灯塔", year=2015, episodes=3)) == [[0, 4], [1], [2], [3]]


def test_candidates_are_few_and_hold_the_match_among_many_of_one_title():
    crowd = [profile("b", f"The Long Tide {word}", year=1900) for word in range(1000, 1300)]
    crowd += [profile("b", "The Long Tide", year=year) for year in range(1900, 2020)]
    found = Index(crowd).candidates(profile("a", "Long Tide", year=2015))
    assert len(found) == CANDIDATES
    assert crowd[found[0]].year == 2015


PIECES = st.sampled_from([*SECOND, *"(): ,?-第十百季上", "part", "ova", "the", "1999", "tide", "灯塔", "٣"])
TITLES = st.one_of(st.lists(PIECES, min_size=1).map("".join), st.text()).map(lambda text: text + ".")


@settings(max_examples=150, suppress_health_check=[HealthCheck.too_slow])
@given(TITLES, TITLES, TITLES)
def test_any_titles_score_alike_both_ways_and_match_themselves(one, other, alias):
    a, b = profile("a", one, aliases=[alias]), profile("b", other)
    assert Model().score(a, b) == pytest.approx(Model().score(b, a))
    assert 0 <= Model().score(a, b) <= 1
    assert Model().score(a, a) >= 0.5


def test_match_prints_cross_site_pairs_and_reports_malformed_lines(run):
    result = run(
        [
            b'\xef\xbb\xbf{"site": "a", "id": 1, "title": "Long Tide", "year": "2015", "actors": null}\r',
            b'{"site": "a", "id": "2", "title": ',
            b"",
            b'["a"]',
            {"site": "a", "id": "3"},
            {"site": "a", "id": "4", "title": "Long Tide", "year": "soon"},
            {"site": "a", "id": "x\ty", "title": "Long Tide"},
            b'{"site": "a", "id": "5", "title": "caf\xe9"}',
            b"[" * 100_000,
            {"site": "a", "id": "1", "title": "Again"},
            '{"site": "b", "id": "甲", "title": "Long Tide", "year": 2015.0, "episodes": NaN}'.encode(),
            {"site": "c", "id": "9", "title": "Long Tide", "tags": "sea", "description": "a\u2028b"},
        ]
    )
    assert (result.exit_code, result.stdout) == (0, "a\t1\tb\t甲\na\t1\tc\t9\nb\t甲\tc\t9\n")
    assert [int(line.split()[2][:-1]) for line in result.stderr.splitlines()] == [2, *range(4, 11)]
    assert "line 6: Expected `int`, got `str` - at `year`" in result.stderr


def test_a_file_with_no_records_fails(run):
    assert "it has no usable records" in run([b"site,id,title"]).stderr
    assert run([], "match", "absent.jsonl").exit_code == 1


def test_a_pair_is_explained(run):
    records = [
        {"site": "a", "id": 1, "title": "Tide II", "year": 2015},
        {"site": "b", "id": 1, "title": "Tide", "year": 2016},
    ]
    said = run(records, "match", "records.jsonl", "--why", "a", "1", "b", "1").stdout
    assert "score 0.000 = decisive 0 (the season differs) x year 0.905" in said
    assert said.endswith("They are different works.\n")


def test_weights_are_learned_from_labelled_pairs(run, tmp_path):
    """Here a title is shared by chance as often as not, and the region tells."""
    chance, records, pairs = random.Random(1), [], ["site_a;id_a;site_b;id_b"]
    for number in range(60):
        title = "".join(chance.choices("bcdfghklmnpqrtw", k=12))
        records += [
            {"site": site, "id": number, "title": title, "region": region}
            for site, region in (("a", "Japan"), ("b", "日本" if number % 2 else "France"))
        ]
        pairs += [f"a;{number};b;{number}"] * (number % 2)
    (tmp_path / "pairs.csv").write_text("\n".join([*pairs, "a;1;b;nothing"]))
    assert len(run(records).stdout.splitlines()) == 60

    learned = run(records, "learn", "records.jsonl", "pairs.csv", "--out", "weights.json")
    assert "line 32: it does not name two of the records" in learned.stderr
    found = run(records, "match", "records.jsonl", "--weights", "weights.json").stdout
    assert found.replace("\t", ";").splitlines() == pairs[1:]
    assert "not a weights file" in run(records, "match", "records.jsonl", "--weights", "pairs.csv").stderr
