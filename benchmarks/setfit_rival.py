"""SetFit as a rival: a fine-tuned sentence encoder. Needs `pip install '.[setfit]'`."""

import tempfile

import numpy as np
from datasets import Dataset
from setfit import SetFitModel, Trainer, TrainingArguments

from unstick.models.encoders.embeddings import DEFAULT_ENCODER
from unstick.programs.rule import Rule

# Its default is every pair of rows, which takes hours on a CPU.
STEPS = 150


def setfit_macro_f1(setup, test) -> float:
    """Its threshold is fitted on the validation rows, since it knows the others by heart."""
    task, train = setup.task, setup.train
    fitting, held = setup.searchable, train[train["validation"]]
    labels = task.encode(fitting["gold"]).argmax(axis=1)
    model = SetFitModel.from_pretrained(DEFAULT_ENCODER)
    with tempfile.TemporaryDirectory() as scratch:
        arguments = TrainingArguments(
            scratch,
            max_steps=STEPS,
            seed=setup.seed,
            report_to="none",
            save_strategy="no",
            show_progress_bar=False,
        )
        rows = Dataset.from_dict({"text": list(fitting["text"]), "label": labels})
        Trainer(model, arguments, rows).train()

    def probabilities(rows):
        return np.asarray(model.predict_proba(list(rows["text"])), dtype=float)

    rule = Rule.fit(probabilities(held), task.encode(held["gold"]), setup.objective)
    return setup.objective.value(task.encode(test["gold"]), rule.choose(probabilities(test)))
