"""The evaluation report's figures."""

from collections.abc import Mapping
from typing import Any

from sepsi.clinical.arrays import Floats
from sepsi.training.evaluation.comparison import CLOCK
from sepsi.training.figures.curves import precision_chart, roc_chart
from sepsi.training.figures.plots import Axis, Line, line_chart


def charts(
    results: dict[str, Any], curves: dict[str, dict[str, dict[str, Floats]]]
) -> dict[str, str]:
    """`curves` holds every score's, for "hourly" and, where there is a paper's view, "paper"."""
    labels, hourly, paper = results["labels"], results["hourly"], results["paper"]

    def compare(lines: Mapping[str, Line], x: Axis, y: Axis) -> str:
        scores = {labels[name]: line for name, line in lines.items() if name != CLOCK}
        return line_chart(scores, x, y, {labels[CLOCK]: lines[CLOCK]})

    drawn = {}
    for view, by_score in curves.items():
        scores = {labels[name]: each for name, each in by_score.items() if name != CLOCK}
        clock = {labels[CLOCK]: by_score[CLOCK]}
        drawn[f"{view}_roc"] = roc_chart(scores, clock)
        drawn[f"{view}_precision"] = precision_chart(scores, clock)
    days, model = hourly["by_day"], results["model"]["name"]
    drawn["by_day"] = line_chart(
        {labels[model]: (range(len(days)), [day["flagged"][model] for day in days])},
        Axis("Day of stay", names=[day["days"] for day in days]),
        Axis("Hours flagged", "share", (0, None)),
    )
    deciles = hourly["calibration"]["deciles"]
    predicted, observed = ([each[key] for each in deciles] for key in ("predicted", "observed"))
    top = max([*predicted, *observed], default=1)
    drawn["calibration"] = line_chart(
        {labels[model]: (predicted, observed)},
        Axis("Predicted", "share", (0, None)),
        Axis("Observed", "share", (0, None)),
        {"Perfect": ([0, top], [0, top])},
    )
    if paper:
        for measure in ("auroc", "aupr"):
            drawn[f"{measure}_before_onset"] = compare(
                {
                    name: ([step["hours"] for step in steps], [step[measure] for step in steps])
                    for name, steps in paper["before_onset"].items()
                },
                Axis("Hours before onset", "whole", (3.1, -0.1)),
                Axis(measure.upper()),
            )
        found = {name: lead["found_by_hours_ahead"] for name, lead in paper["lead_time"].items()}
        drawn["lead_time"] = compare(
            {name: (range(len(shares)), shares) for name, shares in found.items()},
            Axis("Hours before onset", "whole", (len(found[CLOCK]) - 1, 0)),
            Axis("Septic stays flagged so far", "share", (0, None)),
        )
    return drawn
