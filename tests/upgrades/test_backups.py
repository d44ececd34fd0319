"""A backup names the archive's first revision, whether or not it has what a compatible one added."""

import pytest

from hubbub.backup import sql
from hubbub.backup.file import Rows
from hubbub_plugins.archive import MIGRATIONS

LINE = {"seq": 1, "room": "show", "id": "e1", "user_id": "ana", "event": "{}", "bilibili": None}
LINE |= dict.fromkeys(["sent_at", "video_at", "stamp"], 1)


@pytest.mark.parametrize("added", [{}, {"buckets": ",3,"}])
def test_its_rows_load_at_that_revision(added):
    row, names = LINE | added, ["archive_lines"]
    rows = Rows("archive", "archive_lines", list(row), ["seq"], [list(row.values())])
    with sql.trial_database("archive", MIGRATIONS, "1") as engine:
        engine.write(sql.load, names, names, [rows])
        found = engine.read(lambda db: db.exec_driver_sql("SELECT id, buckets FROM archive_lines").all())
    assert found == [("e1", added.get("buckets"))]
