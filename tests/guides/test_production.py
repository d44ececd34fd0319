import pytest

from tests.viewers import eventually

from .rehearsal import NODES, archived, ask, nodes_of, open_audience, rehearse, variable


@pytest.mark.timeout(300)
async def test_a_reader_sees_what_the_guide_says(tmp_path, postgres):
    with rehearse("docs/guides/production.md", tmp_path, postgres) as reader:
        findings = [row.split()[:2] for row in reader.run("hubbub doctor").splitlines()]
        assert [subject for outcome, subject in findings if outcome != "ok"] == ["addresses"]
        assert {"websocket", "stream", "poll"} < {subject for _, subject in findings}

        async with open_audience(reader) as audience:
            await eventually(lambda: all(node["sessions"] for node in nodes_of(reader)))
            await audience.chat_during("stop 8002")
            assert [node["url"] for node in nodes_of(reader)] == [reader.url(8001)]
            await audience.chat_during("start 8002")
        await eventually(lambda: archived(reader, 8002) == audience.said)

        reader.run("/metrics")
        for port in NODES:
            assert ask(reader, port, "/v1/nodes", variable(reader, "METRICS_KEY")).status_code == 403
        assert (reader.folder / "gateway.toml").stat().st_mode & 0o077 == 0
