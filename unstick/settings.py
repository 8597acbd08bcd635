"""Every option, once: the Python API takes them as keywords, and the command line as flags.

`--help` imports this module, so it imports nothing heavy.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from unstick.errors import UnstickError, unknown

DEFAULT_MODEL = "hf/google/flan-t5-base"


def option(default: Any, help: str, panel: str, repeats: bool = False) -> Any:
    return field(default=default, metadata={"help": help, "panel": panel, "repeats": repeats})


DATA, COMPARISON, MODELS, SPENDING, RESULT = "Data", "Comparison", "Models", "Spending", "Result"
PANELS = DATA, COMPARISON, MODELS, SPENDING, RESULT


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    """What a user may say about a file, where it cannot be told from the file itself."""

    text_column: str | None = option(
        None, "The column of texts, or a nested field: data.text.", DATA
    )
    sheet: str | None = option(None, "The sheet of a workbook.", DATA)
    no_header: bool = option(False, "The first row is data. The columns are then 1, 2, ...", DATA)
    encoding: str | None = option(None, "The encoding of a text file, such as cp1252.", DATA)


@dataclass(frozen=True, kw_only=True)
class Access:
    """How to reach a Model, and what may be spent on it."""

    api_base: str | Sequence[str] | None = option(
        (),
        "The address of an OpenAI-compatible server. For several, repeat it as MODEL=ADDRESS.",
        MODELS,
        repeats=True,
    )
    confidence: Literal["auto", "stated"] = option(
        "auto",
        "'stated' has a chat model state its confidence, in place of using its probabilities.",
        MODELS,
    )
    precision: Literal["auto", "fastest", "fp32"] = option(
        "auto",
        "Of a local model. 'auto' is the fastest, except for an export made in fp32.",
        MODELS,
    )
    concurrency: int = option(16, "Requests in flight to an API model.", MODELS)
    price: str | None = option(None, "Dollars for a million tokens, as INPUT,OUTPUT.", SPENDING)
    max_calls: int | None = option(None, "Stop after this many model calls.", SPENDING)
    max_cost: float | None = option(None, "Stop before spending more dollars than this.", SPENDING)
    dry_run: bool = option(False, "Show calls, tokens and cost, and call no model.", SPENDING)
    yes: bool = option(False, "Go ahead without asking for confirmation.", SPENDING)
    quiet: bool = option(False, "Show no progress.", SPENDING)

    def __post_init__(self) -> None:
        for each in fields(self):
            value = getattr(self, each.name)
            if get_origin(each.type) is Literal and value not in get_args(each.type):
                raise unknown(each.name, value, get_args(each.type))


@dataclass(frozen=True, kw_only=True)
class Settings(FileOptions, Access):
    """What a Study runs on."""

    task: Any = option(None, "A task file, with one variable or several.", DATA)
    definition: str | None = option(None, "The definition, in place of the task's.", DATA)
    label_column: str | Sequence[str] = option(
        (), "The column of labels. Repeat it for several coders.", DATA, repeats=True
    )
    coder_column: str | None = option(None, "Who coded, in a file with a row for each coder.", DATA)
    adjudicated_column: str | None = option(None, "Labels that settle coders' disputes.", DATA)
    split_column: str | None = option(None, "A column that says train or test.", DATA)
    test_file: Any = option(None, "The test rows, in a file with the data set's columns.", DATA)
    group_column: str | None = option(None, "Keep its groups on one side of the split.", DATA)
    add_training: Any = option(
        (), "A filled review sheet, whose rows join the training rows only.", DATA, repeats=True
    )
    train_size: int | None = option(None, "Labelled rows that a condition may use.", DATA)
    test_size: int | None = option(None, "Test items.", DATA)
    folds: int | None = option(None, "Cross-validate. The default below 500 labels is 5.", DATA)
    seed: int = option(0, "Varies the training rows and the optimizers, never the test rows.", DATA)
    model: Any = option(
        (), f"provider/name. Repeat it to compare models. Default: {DEFAULT_MODEL}.", MODELS, True
    )
    proposer: Any = option(None, "Another model to write the optimizers' instructions.", MODELS)
    conditions: str | Sequence[str] | None = option(
        None, "Names separated by commas, or 'paper'. Zero-shot always runs.", COMPARISON
    )
    programs: Any = option((), "Your own DSPy module, as [NAME=]FILE.py:CLASS.", COMPARISON, True)
    optimizers: Any = option((), "A DSPy optimizer, as [NAME=]FILE.py:OBJECT.", COMPARISON, True)
    objective: str | None = option(
        None,
        "macro-f1, or weighted-kappa on a scale, unless you name accuracy, micro-f1, kappa, "
        "f1:LABEL or recall@PRECISION:LABEL.",
        COMPARISON,
    )
    effort: Literal["light", "medium", "heavy"] = option(
        "light", "How long the optimizers search.", COMPARISON
    )
    max_corruption: float | None = option(
        None, "The share of zero-shot's right answers that the panel may break.", COMPARISON
    )
    repeats: int = option(1, "Run with this many seeds, and report the spread.", COMPARISON)
    out: Path | str | None = option(
        None, "The folder for results. Default: under results/.", COMPARISON
    )


@dataclass(frozen=True, kw_only=True)
class StudySettings(Settings):
    """What only the papers' Studies take."""

    objective: str | None = option("macro-f1", "What thresholds and optimizers aim at.", COMPARISON)
    full: bool = option(False, "Use the paper's sizes, not ones that take minutes.", DATA)
    encoder: str | Sequence[str] = option(
        (), "familiarity: a sentence encoder. It may repeat.", COMPARISON, repeats=True
    )
    shots: str = option("5,15,25", "prior-pull: the numbers of examples.", COMPARISON)
    runs: int = option(3, "prior-pull: runs of each setting.", COMPARISON)
    protocol: Literal["score", "write"] = option(
        "score",
        "prior-pull: 'write' has the model write its labels, as the paper does.",
        COMPARISON,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.repeats != 1:
            raise UnstickError("A study runs one seed. Leave out --repeats, and vary --seed.")

    def sizes(self, train_size: int, test_size: int, full_test_size: int = 1000) -> tuple[int, int]:
        """A Study's own default numbers of training rows and test items."""
        return (1000, full_test_size) if self.full else (train_size, test_size)


@dataclass(frozen=True, kw_only=True)
class Annotation(FileOptions, Access):
    """How a corpus is labelled."""

    task: Any = option(None, "A task file, to label from the codebook with no export.", DATA)
    prefix: str = option("", "Goes before the names of the new columns.", DATA)
    max_loss: float | None = option(
        None,
        "Teach a cheap classifier on a sample, and lose at most this macro-F1 by it.",
        SPENDING,
    )
    review: int = option(0, "Also write this many doubtful rows as a blind sheet.", DATA)
    model: Any = option(None, "The model for --task, or where an export's has moved to.", MODELS)
    module: Any = option(None, "The class of an export of your own, as FILE.py:CLASS.", MODELS)
    ray: str | None = option(None, "The address of a Ray cluster to label on.", MODELS)


@dataclass(frozen=True, kw_only=True)
class Estimation(FileOptions):
    """What is estimated from a labelled corpus and a coded sample."""

    task: Any = option(None, "The task file, if `annotate` was given that and no export.", DATA)
    prefix: str = option("", "The prefix that `annotate` was given.", DATA)
    assume_random: bool = option(False, "The sample was drawn elsewhere, with equal chances.", DATA)
    group_column: str | None = option(None, "Also give its groups' shares and differences.", RESULT)
    formula: str | None = option(None, 'A regression, such as "toxic ~ forum + year".', RESULT)
    linear: bool = option(False, "Make the regression linear, not logistic.", RESULT)
    cluster_column: str | None = option(None, "Cluster the regression's errors by it.", RESULT)
    corrected: Path | str | None = option(
        None, "Also write the corpus here with the corrected outcome, for R or Stata.", RESULT
    )
    quiet: bool = option(False, "Do not say what was read.", DATA)


def several(value: Any) -> list[Any]:
    """An option that may repeat, as a list."""
    return list(value) if isinstance(value, list | tuple) else [value]
