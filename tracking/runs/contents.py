"""What an MLflow run holds: parameters, metrics, tags and files."""

import json
import math
import re
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from unstick.data.formats.spreadsheet import write_csv
from unstick.evaluation.keys import KEY, REFERENCE, rows_of
from unstick.programs.predictions import Outcome
from unstick.tracking.findings import FIGURES, Findings
from unstick.tracking.report.page import REPORT

PROGRAM_FOLDER = "program"
# The columns of the results that depend on the other Conditions.
COMPARED = ("p_value", "tested_against", "winner")
#: The values of each metric, one for each step.
type Metrics = dict[str, list[Any]]


@dataclass(frozen=True)
class RunLogger:
    """Logs a Study's findings to one MLflow run."""

    client: Any
    run: str
    findings: Findings

    def log_study(self, files: Sequence[Path], out: Path) -> None:
        """The parent run: the answer, the facts, the winner's figures, and the results' files."""
        findings = self.findings
        lines = str(findings.answer).splitlines() if findings.answer else list(findings.summary)
        lines.append(f"The report is {REPORT}, under Artifacts and in {out}.")
        if findings.study == "optimize" and (findings.answer or findings.variables):
            lines.append(
                f"To export the winner: unstick export {self.run} --output annotator. "
                "For another, add --condition NAME."
            )
        tags = {"study": findings.study, "mlflow.note.content": _markdown(lines)}
        headline: Metrics = {}
        results = findings.tables.get("results", pd.DataFrame())
        if "winner" in results and not findings.variables:
            won = results[results["winner"]].iloc[0]
            tags |= {"winner": won["condition"], "standing": won["standing"]}
            headline = {name: [won[name]] for name in FIGURES if name in won}
        self._log_values(_flat(findings.facts), headline, tags)
        self._log_inputs(findings.facts["datasets"])
        for path in files:
            if path.is_dir():
                self.client.log_artifacts(self.run, str(path), path.name)
            else:
                self.client.log_artifact(self.run, str(path))

    def log_condition(self, row: dict[str, Any]) -> None:
        """A child run: one row of the results, with its items and what its optimizer tried."""
        findings, facts = self.findings, dict(self.findings.facts)
        data, model = facts.pop("datasets")[row["dataset"]], facts.pop("models")[row["model"]]
        tags = {"study": findings.study, "threshold": str(row["fitted"]).lower()}
        own = {name: value for name, value in row.items() if name not in COMPARED}
        texts = {name: value for name, value in own.items() if isinstance(value, str) and value}
        metrics = {name: [value] for name, value in own.items() if not isinstance(value, str)}
        trials = rows_of(findings.tables["trials"], row, row["base_condition"])
        # Scores on different numbers of rows cannot be compared, so each number has its own curve.
        for rows, scores in trials.groupby("rows")["score"]:
            metrics[_name(f"candidate_{facts['objective']}_on_{rows}_rows")] = list(scores)
        self._log_values(_flat(facts | {"data": data, "model": model}) | texts, metrics, tags)
        self._log_inputs({row["dataset"]: data})
        with tempfile.TemporaryDirectory() as folder:
            _write_items(findings, row, Path(folder))
            for name, file in ("trials", "candidates.csv"), ("rules", "rules.csv"):
                table = findings.tables.get(name, trials[:0])
                if len(tried := rows_of(table, row, row["base_condition"])):
                    write_csv(tried.drop(columns=KEY), Path(folder, file))
            self.client.log_artifacts(self.run, folder)

    def log_standing(self, row: dict[str, Any], export: Path | None) -> None:
        """What a child run gets once all are finished: its place among them, and its export."""
        spread = (name for name in row if name.endswith(("_mean", "_sd")))
        metrics = {name: [row[name]] for name in ("p_value", "winner", *spread) if name in row}
        rival = {"tested_against": row["tested_against"]} if row["tested_against"] else {}
        self._log_values(rival, metrics, {"winner": str(row.get("winner", False)).lower()})
        if export:
            self.client.log_artifacts(self.run, str(export), PROGRAM_FOLDER)

    def _log_values(self, params: dict[str, str], metrics: Metrics, tags: dict[str, str]) -> None:
        from mlflow.entities import Metric, Param, RunTag

        now = int(time.time() * 1000)
        points = [
            Metric(name, float(value), now, step)
            for name, values in metrics.items()
            for step, value in enumerate(values)
            if value is not None and math.isfinite(value)
        ]
        cut_params = [Param(name, value[:6000]) for name, value in params.items()]
        cut_tags = [RunTag(name, value[:8000]) for name, value in tags.items()]
        self.client.log_batch(self.run, points, cut_params, cut_tags)

    def _log_inputs(self, datasets: Mapping[str, Any]) -> None:
        from mlflow.entities import Dataset, DatasetInput
        from mlflow.exceptions import MlflowException

        described = (
            Dataset(name, data["checksum"][:8], "code", '{"tags": {}}', None, json.dumps(data))
            for name, data in datasets.items()
        )
        inputs = list(map(DatasetInput, described))
        try:
            self.client.log_inputs(self.run, inputs)
        except MlflowException:
            # Of two jobs that bring a new data set at once, the store refuses one. It has it now.
            self.client.log_inputs(self.run, inputs)


def _write_items(findings: Findings, row: dict[str, Any], folder: Path) -> None:
    own, zero = rows_of(findings.predictions, row), rows_of(findings.predictions, row, REFERENCE)
    changes = Outcome(own).changes_from(Outcome(zero))
    own.to_parquet(folder / "predictions.parquet", index=False)
    items = own[["id", "text", "gold", "prediction", "confidence"]]
    items = items.assign(zero_shot=zero["prediction"])
    write_csv(items[changes.rescued.any(axis=1)], folder / "rescued.csv")
    write_csv(items[changes.corrupted.any(axis=1)], folder / "corrupted.csv")
    prompt = rows_of(findings.tables["prompts"], row)["prompt"][0]
    (folder / "prompt.txt").write_text(prompt, encoding="utf-8")


def _flat(facts: Mapping[str, Any]) -> dict[str, str]:
    """Nested facts as parameters."""
    flat: dict[str, str] = {}
    for name, value in facts.items():
        if isinstance(value, Mapping):
            flat |= {f"{_name(name)}.{inner}": text for inner, text in _flat(value).items()}
        else:
            flat[_name(name)] = str(value)
    return flat


def _name(name: str) -> str:
    """MLflow allows few characters in a name."""
    return re.sub(r"[^A-Za-z0-9_-]+", "_", name)[:100]


def _markdown(sentences: list[str]) -> str:
    """The description is rendered as Markdown, and names in it are users' text."""
    return "\n\n".join(re.sub(r"([\\`*_\[\]<>!#|])", r"\\\1", sentence) for sentence in sentences)
