import pytest

from unstick.errors import UnstickError
from unstick.task import Task


def test_a_task_survives_its_file(tmp_path):
    task = Task(
        definition='Say "é".\nTwice.', labels={"a b": "first", "1": ""}, prompts={"mine": "{text}?"}
    )
    (tmp_path / "task.toml").write_text(task.to_toml(), encoding="utf-8-sig")
    assert Task.read(tmp_path / "task.toml") == task


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('labels = ["a", "b"]\ndefinitoin = "x"', "definitoin: unknown key"),
        ('labels = ["a"]', "labels: a task needs 2 to 500"),
        ('labels = ["a", "A "]', "labels: two labels differ only"),
        ('labels = ["a", "b"]\n[columns]\ntxt = "x"', "columns.txt: unknown key"),
        ('labels = ["a", "b"]\n[merge]\nc = 1', "merge.c: not one of the labels"),
        ('labels = ["a", "b"]\nformat = 2', "in format 2"),
        ("labels = [", "Cannot read the task file"),
    ],
)
def test_a_mistake_is_named_by_its_key(tmp_path, text, message):
    (tmp_path / "task.toml").write_text(text)
    with pytest.raises(UnstickError, match=message):
        Task.read(tmp_path / "task.toml")
