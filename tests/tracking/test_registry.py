from pathlib import Path

from exports import scripted_export
from scripted import Scripted, judge

from unstick.cli import main
from unstick.tracking.exports.export import read_stored


def test_the_verdict_the_folder_and_the_registry_have_one_best_prompt(store, capsys):
    result = scripted_export(Scripted(judge(lambda prompt: 0.6)), "few-shot,panel")
    name = read_stored(Path("out/best-prompt")).condition
    assert f"The best prompt is {name}, " in result.summary

    main(["export", "--output", "mine", "--register"])
    said = capsys.readouterr().out
    assert said.startswith("Exported panel ")
    assert f"Registered the best prompt, {name}, as prompts:" in said
    assert store.load_prompt(said.split()[-1].rstrip(".")).commit_message == name
