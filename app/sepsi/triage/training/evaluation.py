"""How a triage model does: each class against the rest, the stepwise choice, and SHAP."""

from typing import Any

import numpy as np

from sepsi.clinical.arrays import Bools, Floats
from sepsi.reports.bootstrap import bootstrap
from sepsi.reports.rates import ratio
from sepsi.training.figures.curves import curve_charts
from sepsi.training.figures.importance import bar_chart, dependence_chart, shap_summary
from sepsi.training.measures.metrics import Ranking, rates
from sepsi.training.report import render
from sepsi.triage.model import TriageModel, choose
from sepsi.triage.training.dataset import Visits
from sepsi.triage.variables import NONE, label_of

MOST_EXPLAINED = 3000


def class_rates(truth: Bools, called: Bools, weight: Floats | None = None) -> dict[str, float]:
    found = rates(truth, called, weight)
    return {
        **{name: found[name] for name in ("sensitivity", "specificity", "ppv", "npv", "f1")},
        "number_needed_to_evaluate": ratio(1, found["ppv"]),
        "relative_risk": ratio(found["ppv"], 1 - found["npv"]),
        "balanced_accuracy": (found["sensitivity"] + found["specificity"]) / 2,
    }


def measure(model: TriageModel, visits: Visits) -> dict[str, Any]:
    probabilities = model.predict(visits.matrix(model.card.features))
    chosen = choose(probabilities, model.card.classes)
    person = np.unique(visits.patient, return_inverse=True)[1]

    def of_class(at: int, name: str, threshold: float | None) -> dict[str, Any]:
        truth, own = visits.outcome == name, probabilities[:, at]
        ranking, picked = Ranking(truth, own), chosen == at
        called = picked if threshold is None else own >= threshold
        return {
            "cases": int(truth.sum()),
            "threshold": threshold,
            **bootstrap(
                lambda count: ranking.areas(w := count[person]) | class_rates(truth, called, w),
                np.bincount(person) > 0,
            ),
            "stepwise": class_rates(truth, picked),
            "likeliest": class_rates(truth, probabilities.argmax(axis=1) == at),
        }

    classes = {
        name: of_class(at, name, threshold)
        for at, (name, threshold) in enumerate(model.card.classes.items())
        if name != NONE
    }
    seen = [each for each in classes.values() if each["cases"]]
    return {
        "visits": len(chosen),
        "classes": classes,
        "macro": {
            area: ratio(sum(each[area]["value"] for each in seen), len(seen))
            for area in ("auroc", "aupr")
        },
        "confusion": {
            name: np.bincount(chosen[visits.outcome == name], minlength=len(model.classes)).tolist()
            for name in model.classes
        },
    }


def report(
    model: TriageModel, visits: Visits, basis: str, warnings: list[str]
) -> tuple[dict[str, Any], str]:
    card, matrix = model.card, visits.matrix(model.card.features)
    results = measure(model, visits)
    some = matrix[np.random.default_rng(0).permutation(len(matrix))[:MOST_EXPLAINED]]
    shap, labels = model.shap(some), list(map(label_of, card.features))
    gains: Any = model.booster.get_score(importance_type="total_gain")
    total = sum(gains.values()) or 1
    results |= {
        "version": card.version,
        "sources": visits.sources,
        "flow": visits.flow,
        "basis": basis,
        "warnings": warnings,
        "gain": {name: gains.get(f"f{at}", 0) / total for at, name in enumerate(card.features)},
        "shap": {
            name: shap_summary(card.features, shap[:, model.classes.index(name)], some)
            for name in results["classes"]
        },
    }
    probabilities = model.predict(matrix)
    charts: dict[str, Any] = curve_charts(
        {
            label_of(name): Ranking(visits.outcome == name, probabilities[:, at])
            for at, name in enumerate(results["classes"])
        }
    )
    charts["gain"] = bar_chart(
        {label_of(n): g for n, g in results["gain"].items()}, "Share of gain"
    )
    charts["shap"] = {
        name: bar_chart(
            {label_of(feature): each["mean_absolute"] for feature, each in summary.items()},
            "Mean absolute SHAP value (log-odds)",
        )
        for name, summary in results["shap"].items()
    }
    top = [label_of(name) for name in list(results["shap"][model.classes[0]])[:12]]
    charts["dependence"] = dependence_chart(top, labels, shap[:, 0], some, "SHAP value (log-odds)")
    return results, render(
        "triage.html", "sepsi.triage.training", **results, card=card, charts=charts
    )
