import pytest

from unstick.errors import UnstickError
from unstick.folders import staged


def test_a_killed_jobs_draft_is_cleared_and_a_live_ones_is_not(tmp_path):
    target = tmp_path / "out.csv"
    (left := tmp_path / ".unfinished-out.csv" / "draft").mkdir(parents=True)
    (left / "out.csv").write_text("half")
    with staged(target) as draft:
        assert not draft.exists()
        draft.write_text("whole")
        with pytest.raises(UnstickError, match="Another job"), staged(target):
            pass
        assert not target.exists()
    assert [path.read_text() for path in tmp_path.iterdir() if path.name != "cache"] == ["whole"]
