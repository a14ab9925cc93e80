"""The study's report, beside the paper's figures."""

from sepsi.risk.features.variability import MEASURES, SIGNS
from sepsi.training.figures.curves import roc_chart
from sepsi.training.figures.plots import Axis, line_chart
from sepsi.training.report import in_words, render
from sepsi.training.variability.cases import Cases
from sepsi.training.variability.classifiers import CLASSIFIERS, RADIAL
from sepsi.training.variability.study import Outcome, Study

# The paper's AUROCs, from its Tables 4, 7, 5 and 6.
PAPER = {
    "variability": dict(zip(CLASSIFIERS, (0.8461, 0.8581, 0.8571, 0.8720, 0.8838), strict=True)),
    "descriptive": dict(zip(CLASSIFIERS, (0.5914, 0.5822, 0.5695, 0.6018, 0.6491), strict=True)),
}
PAPER_BY_WINDOW = (0.6742, 0.767, 0.8184, 0.8387, 0.8266, 0.8415, 0.849, 0.8879)
PAPER_BY_HORIZON = (0.8675, 0.8639, 0.8807, 0.8879, 0.8141)


def page(study: Study, cases: Cases) -> str:
    table = cases.variability()
    titles = [f"{in_words(s)}: {measure.replace('_', ' ')}" for s in SIGNS for measure in MEASURES]
    return render(
        "variability.html",
        study=study,
        cases=cases,
        paper=PAPER,
        radial=RADIAL,
        titles=titles,
        groups=[table[cases.septic], table[~cases.septic]],
        charts={
            "variability": _roc(study.variability),
            "descriptive": _roc(study.descriptive),
            "window": _sweep(study.by_window, PAPER_BY_WINDOW, "Window (hours)"),
            "horizon": _sweep(study.by_horizon, PAPER_BY_HORIZON, "Hours before sepsis"),
        },
    )


def _roc(outcomes: dict[str, Outcome]) -> str:
    return roc_chart({name: outcome.curves for name, outcome in outcomes.items()})


def _sweep(aurocs: dict[int, float], paper: tuple[float, ...], title: str) -> str:
    hours = list(aurocs)
    return line_chart(
        {"These data": (hours, list(aurocs.values()))},
        Axis(title, "whole"),
        Axis("AUROC", limits=(min(0.45, *aurocs.values()), 1)),
        {"The paper": (hours, paper)},
    )
