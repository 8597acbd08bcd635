"""A comparison as a paragraph for the methods section of a paper."""

from unstick.data.catalog import NAMES, find_benchmark
from unstick.data.dataset import Dataset
from unstick.data.splits.plan import Plan
from unstick.evaluation.coders.agreement import CODERS, GOLD, MAJORITY
from unstick.evaluation.glossary import in_plain_words, measure_name
from unstick.evaluation.keys import BASELINE
from unstick.evaluation.verdict import Verdict
from unstick.programs.program import Program
from unstick.programs.trained.panel import Panel
from unstick.tracking.findings import Findings
from unstick.tracking.templating import template

#: By the name that the paragraph cites.
REFERENCES = {
    "Agrawal et al. 2025": "Agrawal, L. A. et al. (2025). GEPA: Reflective prompt evolution can "
    "outperform reinforcement learning. arXiv:2507.19457.",
    "Calderon, Reichart and Dror 2025": "Calderon, N., Reichart, R. and Dror, R. (2025). The "
    "alternative annotator test for LLM-as-a-judge: How to statistically justify replacing human "
    "annotators with LLMs. ACL.",
    "Cohen 1960": "Cohen, J. (1960). A coefficient of agreement for nominal scales. Educational "
    "and Psychological Measurement 20(1).",
    "Cohen 1968": "Cohen, J. (1968). Weighted kappa: Nominal scale agreement with provision for "
    "scaled disagreement or partial credit. Psychological Bulletin 70(4).",
    "Khattab et al. 2024": "Khattab, O. et al. (2024). DSPy: Compiling declarative language model "
    "calls into state-of-the-art pipelines. ICLR.",
    "Krippendorff 2018": "Krippendorff, K. (2018). Content Analysis: An Introduction to Its "
    "Methodology, 4th edition. Sage.",
    "Opsahl-Ong et al. 2024": "Opsahl-Ong, K. et al. (2024). Optimizing instructions and "
    "demonstrations for multi-stage language model programs. EMNLP.",
    "Rubin 1981": "Rubin, D. B. (1981). The Bayesian bootstrap. Annals of Statistics 9(1).",
}
OPTIMIZERS = {"gepa": "GEPA (Agrawal et al. 2025)", "mipro": "MIPROv2 (Opsahl-Ong et al. 2024)"}


def methods(
    findings: Findings, verdict: Verdict, dataset: Dataset, plan: Plan, winner: Program
) -> list[str]:
    """The paragraph, and then a reference for each work that it cites."""
    tables, results = findings.tables, findings.tables["results"]
    agreement = tables["agreement"].set_index("between")
    names = results["base_condition"][results["kind"] != BASELINE].unique()
    text = template("methods.md.jinja").render(
        facts=findings.facts,
        task=dataset.task,
        dataset=dataset,
        data=findings.facts["datasets"][dataset.name],
        citation=find_benchmark(dataset.name).citation if dataset.name in NAMES else "",
        training=len(plan.splits[0].train),
        coders=dataset.votes["coder"].nunique(),
        among_coders=agreement[agreement.index == CODERS].to_dict("records"),
        with_gold=agreement[agreement.index.isin([GOLD, MAJORITY])].to_dict("records"),
        alt_test=tables["alt_test"].to_dict("records") if "alt_test" in tables else [],
        conditions=[OPTIMIZERS.get(name, name) for name in names],
        row=verdict.winner,
        standing=verdict.standing,
        about=in_plain_words(verdict.winner).replace("your", "the"),
        model=winner.model.record if winner.model else None,
        encoder=winner.features.encoder.record if isinstance(winner, Panel) else None,
        measure=measure_name(verdict.objective.name),
        score=verdict.score,
        zero_shot=verdict.value(verdict.zero_shot),
    )
    paragraph = " ".join(text.split())
    return [paragraph, *(entry for name, entry in REFERENCES.items() if name in paragraph)]
