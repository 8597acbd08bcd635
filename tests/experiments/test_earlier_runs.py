import pytest
from exports import scripted_export
from scripted import Scripted, judge

import unstick
from unstick.programs.errors import UnstickError


def test_earlier_runs_are_paired_without_a_model_call(store):
    model = Scripted(judge(lambda prompt: 9.0 if "Definition" in prompt else 0.3))
    first = scripted_export(model, "few-shot")
    second = scripted_export(model, "few-shot,bootstrap", seed=1)
    asked = len(model.asked)
    compared = unstick.compare(first.run_id, second.run_id, out="both")
    table = compared.table.set_index("condition")
    assert len(model.asked) == asked
    assert f"few-shot ({second.run_id[:6]})+threshold" in table.index and len(table) == 8
    assert (
        table.loc["bootstrap", "rescue"]
        == second.table.set_index("condition").loc["bootstrap", "rescue"]
    )
    assert compared.summary.startswith("bootstrap wins")
    assert (compared.folder / "report.html").exists()

    [child] = store.search_runs(["1"], "params.condition = 'bootstrap' AND tags.study = 'optimize'")
    assert len(unstick.compare(first.run_id, child.info.run_id, out="both").table) == 6

    other = scripted_export(model, test_size=20)
    with pytest.raises(UnstickError, match="different test items"):
        unstick.compare(first.run_id, other.run_id)
