from pathlib import Path

import pytest
from exports import scripted_export
from scripted import Scripted, chat, judge

import unstick
from unstick.cli import main
from unstick.errors import UnstickError
from unstick.tracking.exports.export import read_stored


def test_the_verdict_the_folder_and_the_registry_have_one_best_prompt(store, capsys):
    result = scripted_export(Scripted(judge(lambda prompt: 0.6)), "few-shot,panel")
    name = read_stored(Path("out/best-prompt")).condition
    assert f"The best prompt is {name}, " in result.summary

    main(["export", "--output", "mine", "--register"])
    said = capsys.readouterr().out
    score = result.table.set_index("condition").loc[name, "macro_f1"]
    assert said.startswith("Exported panel ")
    assert f"The best prompt, {name} (macro-F1 {score:.3f}), is in mine/best-prompt." in said
    assert f"Registered the best prompt, {name}, as prompts:" in said
    assert store.load_prompt(said.split()[-1].rstrip(".")).commit_message == name


def test_the_best_prompts_are_registered_once_with_their_scores_and_runs(store):
    result, _ = (scripted_export(conditions="definition,bootstrap") for _ in range(2))
    for kind in "hand-written", "optimized":
        [version] = store.search_prompt_versions(f"unstick-dataframe-{kind}")
        row = result.table.set_index("condition").loc[version.commit_message]
        assert (row["kind"], version.tags["macro-f1"]) == (kind, f"{row['macro_f1']:.3f}")
        assert len(store.search_runs(["1"], f"tags.`mlflow.linkedPrompts` LIKE '%-{kind}%'")) == 2


@pytest.mark.slow
def test_any_condition_is_exported_also_after_cross_validation(store):
    models = [Scripted(judge()), Scripted(judge(bias=1.0), "test/other")]
    result = scripted_export(models, "few-shot", chat(100), train_size=None, test_size=None)
    for number, run in enumerate([None, "out", result.run_id]):
        named = {"condition": "few-shot+threshold", "output": f"copy-{number}"}
        with pytest.raises(UnstickError, match="Choose with --model"):
            unstick.export(run, **named)
        stored = read_stored(Path(unstick.export(run, model="test/other", **named)))
        assert (stored.condition, stored.model["name"]) == ("few-shot+threshold", "test/other")
        assert len(stored.training) == 100
        with pytest.raises(UnstickError, match=r"few-shot\+threshold"):
            unstick.export(run, condition="fewshot", output="none")
