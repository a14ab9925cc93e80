"""ROC and precision-recall charts, from `Ranking.curves`."""

from collections.abc import Mapping

from sepsi.clinical.arrays import Floats
from sepsi.training.figures.plots import Axis, Line, line_chart
from sepsi.training.measures.metrics import Ranking

Curves = Mapping[str, Mapping[str, Floats]]  # by the line's label

_WHOLE = (0, 1.01)
_SENSITIVITY = Axis("Sensitivity", "share", _WHOLE)


def roc_chart(curves: Curves, baseline: Curves | None = None) -> str:
    """Against chance, unless there is a baseline."""

    def lines(some: Curves) -> dict[str, Line]:
        return {name: (each["fall_out"], each["sensitivity"]) for name, each in some.items()}

    return line_chart(
        lines(curves),
        Axis("False positive rate", "share", _WHOLE),
        _SENSITIVITY,
        lines(baseline) if baseline else {"Chance": ([0, 1], [0, 1])},
    )


def precision_chart(curves: Curves, baseline: Curves | None = None) -> str:
    """In steps: a straight line between two cut-offs would promise precision that neither has."""

    def lines(some: Curves) -> dict[str, Line]:
        return {
            name: (each["sensitivity"].repeat(2)[:-1], each["precision"].repeat(2)[1:])
            for name, each in some.items()
        }

    precision = Axis("Positive predictive value", "share", (0, None))
    return line_chart(lines(curves), _SENSITIVITY, precision, lines(baseline or {}))


def curve_charts(rankings: Mapping[str, Ranking]) -> dict[str, str]:
    curves = {name: ranking.curves() for name, ranking in rankings.items()}
    return {"roc": roc_chart(curves), "precision": precision_chart(curves)}
