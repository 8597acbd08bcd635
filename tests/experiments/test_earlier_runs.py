import pandas as pd
import pytest
from exports import scripted_export
from scripted import Scripted, chat, judge

import unstick
from unstick.errors import UnstickError


@pytest.mark.slow
def test_earlier_runs_are_paired_without_a_model_call(store):
    model = Scripted(judge(lambda prompt: 9.0 if "Definition" in prompt else 0.3))
    first = scripted_export(model, "few-shot")
    second = scripted_export(model, "few-shot,bootstrap", seed=1)
    asked = len(model.asked)
    compared = unstick.compare(first.run_id, second.run_id, out="both")
    table = compared.table.set_index("condition")
    assert len(model.asked) == asked
    assert f"few-shot ({second.run_id[:6]})+threshold" in table.index and len(table) == 9
    assert (
        table.loc["bootstrap", "rescue"]
        == second.table.set_index("condition").loc["bootstrap", "rescue"]
    )
    assert compared.summary.startswith("bootstrap wins")
    assert (compared.folder / "report.html").exists()

    [child] = store.search_runs(["1"], "params.condition = 'bootstrap' AND tags.study = 'optimize'")
    assert len(unstick.compare(first.run_id, child.info.run_id, out="both").table) == 7

    other = scripted_export(model, data=chat(500)[240:])
    with pytest.raises(UnstickError, match="different test items"):
        unstick.compare(first.run_id, other.run_id)


def test_runs_that_were_stored_without_the_majority_class_get_it(store):
    runs = [scripted_export(conditions=name, out=name) for name in ("definition", "few-shot")]
    for run in runs:
        kept = "condition != 'majority-class'"
        path = run.folder / "predictions.parquet"
        pd.read_parquet(path).query(kept).to_parquet(path)
        path = run.folder / "results.csv"
        pd.read_csv(path).query(kept).drop(columns="standing").to_csv(path, index=False)
    compared = unstick.compare("definition", "few-shot")
    [now, then] = (
        result.table.set_index("condition").loc["majority-class", ["accuracy", "standing"]]
        for result in (compared, runs[0])
    )
    assert now.equals(then) and "comes from the test items" in compared.summary
