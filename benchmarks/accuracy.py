"""Prints what the default policy catches and costs on real patients, through the commands.

The data folder holds physionet2019/test.tar.xz, nhamcs-visits/visits.csv.gz and mimic-demo-fhir/.
The shipped models were neither fitted nor tuned on these stays, nor on the latest year of visits.
"""

import argparse
import json
import tarfile
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
from sklearn.metrics import roc_auc_score

from benchmarks.files import sepsi
from sepsi.simulator import resources

ARRIVAL = datetime(2024, 3, 1, tzinfo=UTC)
VITAL_SIGNS = {
    "temperature": ("8310-5", "Cel"),
    "heart_rate": ("8867-4", "/min"),
    "respiratory_rate": ("9279-1", "/min"),
    "systolic_bp": ("8480-6", "mm[Hg]"),
    "diastolic_bp": ("8462-4", "mm[Hg]"),
    "spo2": ("59408-5", "%"),
}
Row = tuple[str, str, str]  # the measure, its result and its target


def arrivals(data: Path, folder: Path, model: Path | None) -> Iterator[Row]:
    visits = pd.read_csv(data / "nhamcs-visits/visits.csv.gz")
    year = visits.year.max()
    visits = visits[visits.year == year]
    with (folder / "visits.ndjson").open("w") as stream:
        for number, visit in visits.iterrows():
            stream.writelines(json.dumps(each) + "\n" for each in _as_fhir(str(number), visit))
    lead = ("--model", model) if model else ()
    sepsi("score", folder / "visits.ndjson", "--output", folder / "visits.csv", *lead)
    scores = pd.read_csv(folder / "visits.csv", index_col="encounter")
    visits = visits.join(scores[["risk", "alert"]], validate="one_to_one")
    adults, children = visits[visits.age >= 18], visits[visits.age < 18]
    septic, others = adults[adults.sepsis == 1], adults[adults.sepsis == 0]

    def alerted(*priorities: str) -> str:
        found, false = (each.alert.isin(priorities).mean() for each in (septic, others))
        return f"{found:.1%} of {len(septic):,} septic, at {false:.2%} of {len(others):,} others"

    yield f"Adult arrivals of {year}: `high`", alerted("high"), "42% at 2.5%"
    yield "The same: `review` or `high`", alerted("review", "high"), "70% at 10%"
    scored = adults[adults.risk.notna()]
    for whom, some, target in (("with a vital sign", scored, "0.90"), ("no risk as 0", adults, "")):
        auroc = roc_auc_score(some.sepsis, some.risk.fillna(0))
        yield f"The same: AUROC of `risk`, {whom}", f"{auroc:.3f} in {len(some):,}", target
    high = (children.alert == "high").mean()
    yield "Children's visits made `high`", f"{high:.2%} of {len(children):,}", "At most 1.5%"


def _as_fhir(name: str, visit: Any) -> Iterator[dict[str, Any]]:
    days = (visit.age + 0.5) * 365.25 if pd.isna(visit.age_days) else visit.age_days
    born, time = (ARRIVAL - timedelta(days=days)).date().isoformat(), ARRIVAL.timestamp()
    yield resources.patient(name, birth_date=born, gender=visit.sex)
    yield resources.encounter(name, name, time, class_code="EMER")
    for signal, (code, unit) in VITAL_SIGNS.items():
        if pd.notna(visit[signal]):
            yield resources.observation(
                code, visit[signal], unit, time, patient=name, encounter=name
            )


def intensive_care(data: Path, folder: Path, model: Path | None) -> Iterator[Row]:
    with tarfile.open(data / "physionet2019/test.tar.xz") as archive:
        archive.extractall(folder / "physionet", filter="data")
    results = _evaluate(folder / "physionet.html", model, folder / "physionet")
    policy = results["policy"]
    first, whole = policy["first_48_hours"]["all"], policy["settings"]["all"]
    yield "PhysioNet `test`: same-hour AUROC", _estimate(results["same_hour_auroc"], ".3f"), "0.765"
    yield "The same, first 48 h: `high`", _caught(first, "high"), "43% at 15%"
    for title, figure in (
        ("the model over its threshold", first["triggers"]["model"]["septic_stays"]),
        ("a page", first["septic_stays_paged"]),
    ):
        yield f"The same: septic stays with {title} in those 12 h", _estimate(figure, ".1%"), ""
    yield "The same, first 48 h: `review` or `high`", _caught(first, "review_or_high"), ""
    yield "The same, whole stays: `high`", _caught(whole, "high"), ""
    for whose, by_flag in policy["late_against_early"].items():
        for flag, own in by_flag.items():
            title = f"The same: non-septic hours from 72 against 12 to 24, {whose}, {flag}"
            result = "{ratio:.2f}x ({late:.1%} against {early:.1%}; {late_stays} long stays)"
            target = "At most 1.5x" if (whose, flag) == ("other_stays", "high_trigger") else ""
            yield title.replace("_", " "), result.format(**own), target
    yield "The same: pages per 100 patient-days", _estimate(whole["pages_per_100_days"], ".1f"), ""
    yield "The same: pages that were right", _estimate(whole["predictive_value"], ".1%"), ""


def hospital(data: Path, folder: Path, model: Path | None) -> Iterator[Row]:
    results = _evaluate(folder / "mimic.html", model, data / "mimic-demo-fhir", "--site", "mimic")
    for setting, own in results["policy"]["settings"].items():
        pages = own["pages_per_100_days"]
        shares = (
            f"`{name}` {each['pages']['value']:.0%}"
            for name, each in own["triggers"].items()
            if each["pages"]["count"]
        )
        result = (
            f"{_estimate(pages, '.1f')}: {pages['count']} in {own['monitored_days']:,.0f} "
            f"monitored days of {own['patient_days']:,.0f}; {', '.join(shares)}"
        )
        yield f"MIMIC demo, {setting.replace('_', ' ')}: pages per 100 patient-days", result, ""


def _evaluate(report: Path, model: Path | None, *inputs: object) -> Any:
    sepsi("evaluate", *inputs, "--model", model or "sepsi_plus", "--output", report)
    return json.loads(report.with_suffix(".json").read_text())


def _estimate(figure: dict[str, float | None], style: str) -> str:
    value, low, high = (figure[key] for key in ("value", "low", "high"))
    text = "none" if value is None else f"{value:{style}}"
    return text if low is None else f"{text} ({low:{style}} to {high:{style}})"


def _caught(figures: dict[str, Any], priority: str) -> str:
    septic, others = figures[f"septic_stays_{priority}"], figures[f"other_stays_{priority}"]
    return (
        f"{_estimate(septic, '.1%')} of {septic['of']:,} septic, "
        f"at {others['value']:.1%} of {others['of']:,} others"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("data", type=Path, help="The data folder.")
    parser.add_argument("--model", type=Path, help="A model to lead in place of the shipped one.")
    options = parser.parse_args()
    print("| Measure | Result | Target |\n|---|---|---|")
    with TemporaryDirectory(prefix="sepsi-accuracy-") as folder:
        for part in (arrivals, intensive_care, hospital):
            for row in part(options.data, Path(folder), options.model):
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
