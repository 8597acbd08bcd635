"""A Program as plain data, which is what an export and DSPy's `save` store."""

from dataclasses import asdict
from typing import Any, Literal

import dspy
import numpy as np
from pydantic import TypeAdapter

from unstick.errors import UnstickError, unknown
from unstick.models.encoders.embeddings import Encoder
from unstick.models.lm import as_model
from unstick.programs.modules import adopt
from unstick.programs.program import Arrays, Program
from unstick.programs.prompted import PromptProgram
from unstick.programs.prompts.adapter import CompactAdapter, Style
from unstick.programs.prompts.signature import Interface, choices, description, takes_several
from unstick.programs.rule import Rule
from unstick.programs.trained.features import TextFeatures
from unstick.programs.trained.panel import Panel, Policy
from unstick.programs.trained.readout import Readout
from unstick.programs.trained.retrieval import RetrievalProgram
from unstick.task import Task

type Settings = dict[str, Any]
# What a predictor's config may say about writing.
WRITING = ("max_tokens", "temperature", "seed", "n")


def own_class(program: Program) -> str:
    """The name of the user's class, if the Program cannot be rebuilt without it."""
    if not isinstance(program, PromptProgram):
        return ""
    kind = type(program.module)
    is_stock = kind in (dspy.Predict, dspy.ChainOfThought) and not program.predict.fields
    is_data = is_stock and CompactAdapter.supports(program.predict.signature)
    return "" if is_data else kind.__qualname__


def to_parts(program: Program) -> tuple[str, Settings, Arrays]:
    """Its kind, and all else that decides a label besides the Task, the Model and the rule."""
    settings: Settings = {"interface": asdict(program.interface)}
    if isinstance(program, Panel):
        features, whole = program.features, program.combiner
        questions = {
            name: {"task": q.task.model_dump(exclude_defaults=True), "prompt": to_parts(q)[1]}
            for name, q in program.questions.items()
        }
        settings |= {"encoder": features.encoder.record, "alphabet": features.alphabet}
        settings["reads_whole"] = features.reads_whole
        settings["one_against_rest"] = program.classifier.one_against_rest
        settings |= {"policy": asdict(program.policy), "questions": questions}
        arrays = program.classifier.arrays("memory") | (whole.arrays("whole") if whole else {})
        rarity = {} if features.rarity is None else {"rarity": features.rarity}
        return "panel", settings, arrays | rarity

    assert isinstance(program, PromptProgram)
    module = program.module
    # As it was measured, even if a server later learns to take a prefill.
    settings["style"] = asdict(program.style) | {"prefill": program.adapter.prefills}
    if name := own_class(program):
        settings |= {"class": name, "state": module.dump_state()}
        return "module", settings | {"models": _other_models(program)}, {}
    settings |= _predictor_data(program.predict)
    if isinstance(program, RetrievalProgram):
        own = {"count": program.count, "encoder": program.encoder.record, "groups": program.groups}
        return "retrieval", settings | own, {}
    return "prompt", settings, {}


def from_parts(
    kind: str, settings: Settings, arrays: Arrays, task: Task, model: Any, module: Any = None
) -> Program:
    """The reverse of `to_parts`. A Program of a user's own class needs that `module`."""
    interface = Interface(**settings["interface"])
    if kind == "panel":
        questions: Any = {
            name: from_parts("prompt", own["prompt"], {}, Task(**own["task"]), model)
            for name, own in settings["questions"].items()
        }
        encoder, alphabet = Encoder(**settings["encoder"]), settings.get("alphabet")
        features = TextFeatures(
            encoder, arrays.get("rarity"), alphabet, settings.get("reads_whole", False)
        )
        odds = task.multilabel, settings["one_against_rest"]
        combiner = Readout.from_arrays(arrays, "whole", *odds) if questions else None
        parts = Readout.from_arrays(arrays, "memory", *odds), questions, combiner
        policy = TypeAdapter(Policy).validate_python(settings["policy"])
        return Panel(task, model, interface, features, *parts, policy)
    if kind not in (kinds := ("prompt", "retrieval", "module")):
        raise unknown("kind of Program", kind, (*kinds, "panel"))
    module = _restored(module, settings, task, model) if kind == "module" else _predictor(settings)
    style = TypeAdapter(Style).validate_python(settings["style"])
    program = PromptProgram(task, model, module, style, interface)
    if kind == "retrieval":
        encoder = Encoder(**settings["encoder"])
        return RetrievalProgram(program, settings["count"], encoder, settings.get("groups", []))
    return program


def to_state(program: Program) -> Settings:
    kind, settings, arrays = to_parts(program)
    lists = {name: array.tolist() for name, array in arrays.items()}
    return {"kind": kind, "settings": settings, "arrays": lists, "shifts": program.rule.shifts}


def from_state(state: Settings, like: Program) -> Program:
    """The saved Program, on the Task, Model and class of one that is `like` it."""
    settings = upgraded(state["settings"], like.task, like.interface)
    arrays = {name: np.array(values) for name, values in state["arrays"].items()}
    module = getattr(like, "module", None)
    program = from_parts(state["kind"], settings, arrays, like.task, like._model, module)
    return program.with_rule(Rule.stored(like.task, state["shifts"]))


def upgraded(settings: Settings, task: Task, interface: Interface | None = None) -> Settings:
    """Settings of format 1 in today's form, with the wording that their prompts had."""
    if "interface" in settings:
        return settings
    interface = interface or Interface.of(task)
    settings = settings | {"interface": asdict(interface)}
    if "questions" in settings:
        names = {"doubt": "deferral_margin", "loyalty": "zero_shot_bonus"}
        settings["policy"] = {names.get(n, n): value for n, value in settings["policy"].items()}
        for own in settings["questions"].values():
            own["prompt"] = upgraded(own["prompt"], Task(**own["task"]))
        return settings | {"one_against_rest": True}
    style, instruction = settings["form"] | {"prefill": False}, settings["instruction"]
    style["reads_whole"] = False
    before, item = {
        "options": ("{instruction}\nOptions: {options}", "{beside}\nText: {text}"),
        "question": ("{instruction}\nIs it {either}?", "{beside}\nText: {text}"),
        "quoted": ("{instruction} Answer {either}.", '{beside}\n"{text}"'),
        "text-first": ("", '{beside}\nText: "{text}"\n{instruction}\nOptions: {options}'),
    }[style.pop("layout")]
    style["wording"] = {
        "before": before,
        "item": item,
        "cue": "Answer:",
        "definition": "Definition: {definition}",
        "either": "{others} or {last}",
        "none": ("none", "no label"),
        "confidence": "Reply with the answer, then your confidence from 0 to 100, in the form: "
        "answer | confidence",
    }
    style["template"] = style["template"].replace("{instruction}", instruction)
    instruction = style["template"] or instruction
    signature = interface.signature(task.multilabel, instruction, settings["definition"])
    predictor = dspy.Predict(signature)
    predictor.demos = [interface.example(demo, task.columns.show) for demo in settings["examples"]]
    return settings | {"style": style} | _predictor_data(predictor)


def _predictor_data(predictor: Any) -> Settings:
    signature, fields = predictor.signature, []
    for name, field in signature.fields.items():
        is_input = name in signature.input_fields
        own = {"name": name, "input": is_input, "about": description(name, field)}
        kind = {"choices": () if is_input else choices(field), "several": takes_several(field)}
        fields.append(own | kind)
    demos = [{n: demo[n] for n in signature.fields if n in demo} for demo in predictor.demos]
    config = {name: value for name, value in predictor.config.items() if name in WRITING}
    parts = {"fields": fields, "demos": demos, "config": config}
    return {"instruction": signature.instructions, **parts}


def _predictor(settings: Settings) -> Any:
    fields = {}
    for field in settings["fields"]:
        kind: Any = Literal[tuple(field["choices"])] if field["choices"] else str
        make = dspy.InputField if field["input"] else dspy.OutputField
        several = field["several"] and field["choices"]
        fields[field["name"]] = (list[kind] if several else kind, make(desc=field["about"]))
    predictor = dspy.Predict(dspy.Signature(fields, settings["instruction"]), **settings["config"])
    predictor.demos = [dspy.Example(**demo) for demo in settings["demos"]]
    return predictor


def _restored(module: Any, settings: Settings, task: Task, model: Any) -> Any:
    name = settings["class"]
    if type(module).__qualname__ != name:
        raise UnstickError(
            f"This Program is the module {name}, whose code is not stored. Supply it, as "
            f"module={name} or --module FILE.py:{name}."
        )
    program = adopt(module, task, model)
    if (found := _other_models(program)) != settings["models"]:
        raise UnstickError(
            f"{name} was measured with these LMs on its predictors: {settings['models']}. "
            f"The one supplied has {found}."
        )
    lms = [predictor.lm for predictor in program.predictors()]
    program.module.load_state(settings["state"])
    for predictor, lm in zip(program.predictors(), lms, strict=True):
        predictor.lm = lm
    return program.module


def _other_models(program: PromptProgram) -> dict[str, str]:
    own = {name: as_model(p.lm).name for name, p in program.module.named_predictors() if p.lm}
    return {name: model for name, model in own.items() if model != program.model.name}
