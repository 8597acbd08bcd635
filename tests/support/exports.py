"""A quick way to an export folder."""

from scripted import TASK, Scripted, chat, judge

import unstick


def scripted_export(model=None, conditions="zero-shot", data=None, task=TASK, **options):
    """Runs the main job into `out`. Returns its Result; the Program loads with `model=`."""
    model = model or Scripted(judge(lambda prompt: 2.0))
    settings = {"train_size": 60, "test_size": 30, "out": "out", "quiet": True} | options
    return unstick.optimize(
        chat() if data is None else data, task=task, model=model, conditions=conditions, **settings
    )
