"""A Task says what to label. It is stored as a small TOML file."""

import re
import tomllib
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
import tomlkit
from numpy.typing import NDArray
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from unstick.errors import UnstickError, invalid

MAX_LABELS, LONGEST_LABEL = 500, 200
YES_AND_NO = {"1": "yes", "true": "yes", "yes": "yes", "0": "no", "false": "no", "no": "no"}
# Exports read long texts by this, so it must not change.
NOTHING = re.compile(r"0|false|none|nothing|neither|neutral|normal|other|(no|not|non)([\W_].*)?")
SENTENCE_END = re.compile(r"(?<=[.!?])\s+(?![a-z])|(?<=[\u3002\uff01\uff1f])")

# One label, or all of a text's labels in a multilabel Task.
Label = str | list[str]
OneOrMore = Annotated[
    list[str], BeforeValidator(lambda value: value if isinstance(value, list) else [value])
]


def normalise(text: str) -> str:
    """The form in which two texts, or two labels, count as the same."""
    return unicodedata.normalize("NFC", " ".join(text.split())).casefold()


def sentences(definition: str) -> list[str]:
    return [sentence for sentence in SENTENCE_END.split(definition.strip()) if sentence]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


class Columns(Section):
    """Where a file keeps what. Whatever is left out is found from the file, if that is clear."""

    text: str | None = None
    label: OneOrMore = []
    coder: str | None = None
    adjudicated: str | None = None
    id: str | None = None
    split: str | None = None
    group: str | None = None
    show: OneOrMore = []


Rules = Annotated[
    OneOrMore,
    AfterValidator(
        lambda rules: [*dict.fromkeys(filter(None, (" ".join(r.split()) for r in rules)))]
    ),
]


class Learnt(Section):
    """The rules that `race` drew from training rows, and a hash of the items that it never saw."""

    rules: Rules = []
    test_items: str = ""


class Task(Section):
    """The concept, its definition and its labels. Of two labels, the first is the positive one."""

    format: Literal[1] = 1
    concept: str = ""
    definition: str = ""
    context: str = ""
    #: Additions to the codebook, a sentence each, which `race` checks one by one.
    rules: Rules = []
    multilabel: bool = False
    #: Whether the labels are the steps of a scale, in order.
    ordered: bool = False
    #: How the windows of a long text are combined. None leaves it to `window_rule`.
    windows: Literal["any", "mean"] | None = None
    threshold: float | None = Field(default=None, gt=0, le=1)
    labels: dict[str, str]
    columns: Columns = Columns()
    merge: dict[str, OneOrMore] = {}
    ignore: OneOrMore = []
    prompts: dict[str, str] = {}
    definitions: dict[str, str] = {}
    learnt: Learnt = Learnt()
    #: A Codebook's names for it and for all its variables, by which its columns are found.
    variable: str = Field(default="", exclude=True)
    codebook: tuple[str, ...] = Field(default=(), exclude=True)

    @field_validator("labels", mode="before")
    @classmethod
    def _allow_a_list_of_names(cls, labels: Any) -> Any:
        if not isinstance(labels, list):
            return labels
        names = [str(name) for name in labels]
        if len(set(names)) < len(names):
            raise ValueError("a label is listed twice")
        return dict.fromkeys(names, "")

    @field_validator("labels")
    @classmethod
    def _check_labels(cls, labels: dict[str, str]) -> dict[str, str]:
        if not 2 <= len(labels) <= MAX_LABELS:
            raise ValueError(f"a task needs 2 to {MAX_LABELS} labels, and this has {len(labels)}")
        if len(longest := max(labels, key=len)) > LONGEST_LABEL:
            raise ValueError(f"the label {longest[:40]!r}... has over {LONGEST_LABEL} characters")
        normalised = {normalise(name) for name in labels}
        if "" in normalised:
            raise ValueError("a label is blank")
        if len(normalised) < len(labels):
            raise ValueError("two labels differ only in case or spacing")
        return labels

    @model_validator(mode="after")
    def _check_mapping(self) -> Self:
        for label in self.merge:
            if label not in self.labels:
                raise ValueError(f"merge.{label}: not one of the labels ({', '.join(self.labels)})")
        if self.threshold is not None and not (self.binary or self.multilabel):
            raise ValueError("threshold: needs two labels, or multilabel = true")
        if self.ordered and self.multilabel:
            raise ValueError("ordered: a scale has one label to a text, so leave out multilabel")
        return self

    @property
    def names(self) -> list[str]:
        return list(self.labels)

    @property
    def binary(self) -> bool:
        return len(self.labels) == 2 and not self.multilabel

    @property
    def empty_label(self) -> int | None:
        """The position of the label whose name says that nothing is there, if there is one."""
        named = (at for at, name in enumerate(self.labels) if NOTHING.fullmatch(normalise(name)))
        return [None, *named][-1]

    @property
    def window_rule(self) -> str:
        """Where a label says that something is there, one window is enough to show it."""
        is_detection = self.binary or self.multilabel or self.empty_label is not None
        return self.windows or ("any" if is_detection else "mean")

    def with_definition(self, definition: str) -> Self:
        return self.model_copy(update={"definition": definition})

    def encode(self, labels: Iterable[Any]) -> NDArray[np.bool_]:
        """A row for each item and a column for each label. A missing value has no label on."""
        return encode(labels, self.names)

    def decode(self, chosen: NDArray[np.bool_]) -> list[Label]:
        names = np.array(self.names, dtype=object)
        if self.multilabel:
            return [names[row].tolist() for row in chosen]
        return list(names[chosen.argmax(axis=1)])

    @classmethod
    def read(cls, path: Path) -> Self:
        values = read_toml(path)
        if "variables" in values:
            raise UnstickError(f"{path} has several variables, and one is needed here.")
        return cls.of(values, path)

    @classmethod
    def of(cls, values: dict[str, Any], source: object) -> Self:
        """From the keys of a task file. A mistake is said to be in `source`."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise invalid(source, error) from None

    def as_table(self) -> dict[str, Any]:
        # The empty keys stay, as the places for a user to fill in.
        blanks = {"concept": "", "definition": "", "context": ""}
        values = blanks | self.model_dump(exclude_defaults=True)
        table: Any
        for table in values, values.get("learnt", {}):
            if "rules" in table:
                table["rules"] = tomlkit.item(table["rules"]).multiline(True)
        return values

    def to_toml(self) -> str:
        return tomlkit.dumps({"format": self.format} | self.as_table())


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise UnstickError(f"Cannot read the task file {path}: {error}") from None


def as_yes_or_no(task: Task) -> tuple[str, ...]:
    """The answer word for each label, if the labels are two codes such as 1 and 0."""
    words = tuple(YES_AND_NO.get(normalise(name), "") for name in task.labels)
    return words if task.binary and set(words) == {"yes", "no"} else ()


def encode(labels: Iterable[Any], names: list[str]) -> NDArray[np.bool_]:
    column = {name: position for position, name in enumerate(names)}
    values = list(labels)
    chosen = np.zeros((len(values), len(names)), dtype=bool)
    for row, value in enumerate(values):
        if isinstance(value, str):
            chosen[row, column[value]] = True
        elif isinstance(value, Iterable):
            chosen[row, [column[name] for name in value]] = True
    return chosen
