"""The comparison as a DSPy and MLflow user would write it, against a server.

python dspy_script.py MODEL API_BASE JOB.json

It is given MIPROv2's instructions ready made, as Unstick's run has them, since the stock proposer
aborts on a small model. That saves it calls.
"""

import json
import os
import sys
from pathlib import Path
from typing import Literal

import dspy
import mlflow

# Enough for a label in DSPy's format. A small model that rambles would otherwise cost far more.
REPLY_TOKENS = 16
THREADS = 8


def connect(model, api_base):
    # Or DSPy would first try to download a price list.
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "true"
    settings = {"api_key": "none", "model_type": "chat", "temperature": 0}
    lm = dspy.LM(model, api_base=api_base, max_tokens=REPLY_TOKENS, **settings)
    dspy.configure(lm=lm, max_errors=sys.maxsize, num_threads=THREADS)


def examples(pairs):
    return [dspy.Example(text=text, label=label).with_inputs("text") for text, label in pairs]


def predictor(job, definition="", demos=()):
    label = (Literal[tuple(job["labels"])], dspy.OutputField(desc=definition))
    signature = dspy.Signature(
        {"text": (str, dspy.InputField()), "label": label}, job["instructions"][0]
    )
    program = dspy.Predict(signature)
    program.demos = list(demos)
    return program


def is_right(example, prediction, trace=None):
    return example.label == prediction.label


def accuracy(program, test):
    return dspy.Evaluate(devset=test, metric=is_right)(program).score / 100


def main(model, api_base, job_file):
    connect(model, api_base)
    job = json.loads(Path(job_file).read_text())
    train, test, shots = (examples(job[part]) for part in ("train", "test", "examples"))
    definition = job["definition"]

    class Mipro(dspy.MIPROv2):
        def _propose_instructions(self, *arguments, **keywords):
            return {0: job["instructions"]}

    sizes = {"max_bootstrapped_demos": len(shots), "max_labeled_demos": len(shots)}
    optimizers = {
        "bootstrap": dspy.BootstrapFewShot(is_right, **sizes),
        "mipro": Mipro(is_right, auto="light", **sizes),
    }
    programs = {
        "zero-shot": predictor(job),
        "definition": predictor(job, definition),
        "few-shot": predictor(job, demos=shots),
        "few-shot-definition": predictor(job, definition, shots),
    } | {
        name: optimizer.compile(predictor(job, definition), trainset=train)
        for name, optimizer in optimizers.items()
    }
    mlflow.set_tracking_uri("sqlite:///mlflow.db")
    scores = {}
    for name, program in programs.items():
        with mlflow.start_run(run_name=name):
            scores[name] = accuracy(program, test)
            mlflow.log_metric("accuracy", scores[name])
    Path("accuracy.json").write_text(json.dumps(scores))


if __name__ == "__main__":
    main(*sys.argv[1:])
