"""Goals that a threshold cannot meet."""

import pytest

from sepsi.errors import InputError
from sepsi.site import Site
from sepsi.training.cohorts.loading import load_dataset
from sepsi.training.fitting.calibration import Goal, calibrate
from sepsi.training.fitting.folder import open_model


def test_a_sensitivity_out_of_reach_gives_no_model_that_flags_everyone(tmp_path):
    header = "HR|Resp|Temp|SBP|Age|SepsisLabel\n"
    (tmp_path / "well.psv").write_text(header + "70|14|36.8|125|60|0\n" * 9)
    (tmp_path / "septic.psv").write_text(header + "135|32|39.6|80|60|1\n" * 9)
    (tmp_path / "uncharted.psv").write_text(header + "NaN|NaN|NaN|NaN|60|1\n" * 9)
    data, _ = load_dataset([tmp_path], Site())
    model = open_model("sepsi_plus")

    assert calibrate(model, data, Goal("sensitivity", 0.5), Site()).model.card.threshold > 0.01
    with pytest.raises(InputError, match=r"Only 50\.0% of the septic hours"):
        calibrate(model, data, Goal("sensitivity", 0.9), Site())
