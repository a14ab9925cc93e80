"""The paper's recipe: split 50/15/35, search by cross-validation, stop early, set thresholds."""

import hashlib
from typing import Any

import numpy as np
import xgboost
from msgspec.structs import replace
from sklearn.model_selection import ParameterSampler

from sepsi.clinical.arrays import Bools, Floats, Ints
from sepsi.errors import InputError
from sepsi.risk.card import Card
from sepsi.training.cohorts.dataset import Progress, Texts, silently
from sepsi.training.cohorts.partition import folds, places
from sepsi.training.fitting.folder import versioned
from sepsi.training.fitting.thresholds import for_specificity
from sepsi.triage.model import TRIAGE, TriageModel
from sepsi.triage.training.dataset import Visits
from sepsi.triage.training.evaluation import measure
from sepsi.triage.variables import BACTERAEMIA, CLASSES, NONE, OTHER_SEPSIS, label_of

SPECIFICITY = 0.995
FOLDS, CANDIDATES = 10, 8
MOST_UNEVENTFUL = 15_000  # in the search, a weighted sample stands for the visits with no outcome
MOST_ROUNDS, PATIENCE = 300, 10
FEWEST_PATIENTS, RELIABLE_PATIENTS = 10, 100  # of each class
PAPER_SETTINGS = {"max_depth": 8, "eta": 0.3, "max_delta_step": 8}
# The paper names the settings that it searched. The values are ours.
GRID: dict[str, list[float]] = {
    "max_depth": [2, 3, 4, 6, 8],
    "eta": [0.1, 0.3],
    "gamma": [0, 1],
    "min_child_weight": [1, 5],
    "subsample": [0.7, 1],
    "colsample_bytree": [0.7, 1],
    "max_delta_step": [1, 8],
}


def split(visits: Visits, classes: list[str]) -> tuple[Bools, Bools, Bools]:
    """Training, validation and test rows."""
    place = places(_numbered(visits, classes), visits.patient)
    return place < 0.5, (place >= 0.5) & (place < 0.65), place >= 0.65


def train(
    visits: Visits, candidates: int = CANDIDATES, progress: Progress = silently
) -> TriageModel:
    classes = _classes(visits)
    patients = {name: len(set(visits.patient[visits.outcome == name])) for name in classes}
    if few := [f"{name} has {n}" for name, n in patients.items() if n < FEWEST_PATIENTS]:
        raise InputError(f"Each outcome needs {FEWEST_PATIENTS} patients: {', '.join(few)}.")
    training, validation, test = split(visits, classes)
    features = [name for name, values in visits.variables.items() if _varies(values[training])]
    if not features:
        raise InputError("No variable differs between visits.")
    matrix, label = visits.matrix(features), _numbered(visits, classes)
    fit = xgboost.DMatrix(matrix[training], label[training])
    base = {"objective": "multi:softprob", "num_class": len(classes), "eval_metric": "mlogloss"}
    search = _search(
        base, matrix[training], label[training], visits.patient[training], candidates, progress
    )
    booster = xgboost.train(
        base | search[0]["settings"],
        fit,
        MOST_ROUNDS,
        evals=[(xgboost.DMatrix(matrix[validation], label[validation]), "validation")],
        callbacks=[xgboost.callback.EarlyStopping(rounds=PATIENCE, save_best=True)],
        verbose_eval=False,
    )
    risk = np.asarray(booster.inplace_predict(matrix[validation]), np.float64)
    flagged = [c for c in classes if c not in (OTHER_SEPSIS, BACTERAEMIA, NONE)] or classes[:1]
    thresholds = {
        name: for_specificity(risk[label[validation] != at, at], SPECIFICITY)
        for at, name in enumerate(classes)
        if name in flagged
    }
    weights = bytes(booster.save_raw("ubj"))
    scarce = [
        f"{label_of(name).lower()} ({patients[name]})"
        for name in flagged
        if patients[name] < RELIABLE_PATIENTS
    ]
    card = Card(
        name=TRIAGE,
        version="",
        label="Paediatric triage",
        predicts="each outcome of a child's emergency visit, from what is known at triage",
        population="children",
        feature_set=TRIAGE,
        features=features,
        checksum=hashlib.sha256(weights).hexdigest(),
        threshold=thresholds[classes[0]],
        threshold_basis=f"a specificity of {SPECIFICITY} on the validation visits",
        classes={name: thresholds.get(name) for name in classes},
        reliable=not scarce,
        method=f"Multi-class XGBoost with {booster.num_boosted_rounds()} rounds. Patients are "
        f"split 50/15/35. {FOLDS}-fold cross-validation on the first part chooses among "
        f"{candidates} settings, the second sets the number of rounds and the thresholds, and "
        "the third gives the results.",
        trained_on={
            "sources": list(visits.sources),
            "flow": visits.flow,
            "split": {
                name: np.bincount(label[rows], minlength=len(classes)).tolist()
                for name, rows in (
                    ("Training", training),
                    ("Validation", validation),
                    ("Test", test),
                )
            },
            "search": search,
            "fingerprint": visits.fingerprint(features),
        },
        never_saw=[name for name in visits.variables if name not in features],
        limits=[
            *[f"Not reliable: under {RELIABLE_PATIENTS} patients had {', '.join(scarce)}."]
            * bool(scarce),
            "Most flagged children will not have the outcome, and an unflagged one may.",
            "It learns one hospital's triage and coding, and does not carry over to another.",
        ],
    )
    card = versioned(card)
    results = {"test": measure(TriageModel(card, weights), visits.select(test))}
    return TriageModel(replace(card, results=results), weights)


def _classes(visits: Visits) -> list[str]:
    """In the paper's order; a site's own classes follow, before `none`."""
    present = set(visits.outcome.tolist())
    if NONE not in present or len(present) < 2:
        raise InputError(f"Training needs visits with the outcome {NONE}, and with another.")
    return [*(c for c in CLASSES[:-1] if c in present), *sorted(present - set(CLASSES)), NONE]


def _numbered(visits: Visits, classes: list[str]) -> Ints:
    return np.array([classes.index(outcome) for outcome in visits.outcome.tolist()])


def _varies(values: Floats) -> bool:
    """Whether a finding was recorded at all can be the information."""
    return len(np.unique(values)) > 1


def _search(
    base: dict[str, Any],
    matrix: Floats,
    label: Ints,
    patient: Texts,
    candidates: int,
    progress: Progress,
) -> list[dict[str, Any]]:
    """The paper's final settings and a draw from the grid, with the lowest log loss first."""
    uneventful = label == label.max()
    share = np.where(uneventful, min(MOST_UNEVENTFUL / uneventful.sum(), 1), 1)
    rows = np.random.default_rng(0).random(len(label)) < share
    data = xgboost.DMatrix(matrix[rows], label[rows], weight=1 / share[rows])
    parts = folds(label[rows], patient[rows], FOLDS)
    drawn = ParameterSampler(GRID, candidates - 1, random_state=0) if candidates > 1 else []
    tried = []
    for settings in progress([PAPER_SETTINGS, *drawn], "Searching"):
        history = xgboost.cv(
            base | settings, data, MOST_ROUNDS, folds=parts, early_stopping_rounds=PATIENCE
        )
        loss = float(np.min(history["test-mlogloss-mean"]))
        tried.append({"settings": settings, "log_loss": round(loss, 6)})
    return sorted(tried, key=lambda each: each["log_loss"])
