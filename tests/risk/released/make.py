"""Wrote features.npz: invented stays, and what release 0.1.0 (ab96d86) computes for them.

It runs with that commit's `app` on PYTHONPATH, and no other. The folder `model` is from that commit
too: `sepsi train --no-folds`, cut to 15 trees, on 600 PhysioNet stays. Its card credits them.
"""

from pathlib import Path

import numpy as np
from sepsi.clinical.measurements import HOUR, Measurements, key_of

from sepsi.clinical.hours import Hours
from sepsi.clinical.signals import SIGNALS, VITAL_SIGNS
from sepsi.clinical.stays import COMORBIDITIES, Stay
from sepsi.risk.features import tabulate
from sepsi.risk.model import FEATURE_SETS, Model

HERE, START = Path(__file__).parent, 1_709_251_200
# Hours, age, sex, the vital signs' spacing in minutes, and results of each other signal.
STAYS = [(100, 71, "male", 70, 9), (90, 44, "female", 360, 2), (9, 6, "", 1, 1)]
random, model, rows, stays = np.random.default_rng(0), Model.load(HERE / "model"), [], []
for number, (length, age, sex, minutes, results) in enumerate(STAYS):
    history = tuple((group, START + 30 * HOUR * n) for n, group in enumerate(COMORBIDITIES))
    name = str(number)
    stays.append(
        Stay(name, name, START, START + length * HOUR, age, sex or None, comorbidities=history)
    )
    for signal in SIGNALS.values():
        times = random.integers(0, 60 * length, results)
        if signal.name in VITAL_SIGNS:
            times = np.arange(7, 60 * length, minutes)
        usual = model.card.inputs.get(signal.name)
        low, high = (usual.low, usual.high) if usual else signal.plausible
        values = random.uniform(low, high, len(times)).round(0 if (low, high) == (0, 1) else 2)
        span = 2 * HOUR * (signal.kind == "infusion")
        rows += [(number, signal.name, 60 * t, span, v) for t, v in zip(times, values, strict=True)]

stay, signal, second, span, value = map(np.array, zip(*rows, strict=True))
keys = [key_of(str(each)) for each in stay]
ids = [SIGNALS[each].id for each in signal]
hours = Hours.of(
    stays,
    Measurements.of(
        patient=keys, encounter=keys, time=START + second, span=span, signal=ids, value=value
    ),
)
tables = {name: tabulate(features, hours) for name, features in FEATURE_SETS.items()}
np.savez_compressed(
    HERE / "features.npz",
    stays=np.array([each[:3] for each in STAYS], str),
    history=np.array(list(COMORBIDITIES)),
    stay=stay,
    signal=signal,
    second=second,
    span=span,
    value=value,
    sets=np.array(list(tables)),
    **{f"{name}.names": np.array(table.names) for name, table in tables.items()},
    **{f"{name}.values": table.matrix.T for name, table in tables.items()},
    risk=model.predict(hours),
)
for name, table in tables.items():
    print(name, "never known:", np.array(table.names)[np.isnan(table.matrix).all(axis=0)])
