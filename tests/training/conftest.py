import pytest
from threadpoolctl import threadpool_limits
from typer.testing import CliRunner

from sepsi.cli.main import app
from tests.support.cohorts import write_psv_files


@pytest.fixture(scope="session")
def sepsi():
    """Runs the command and gives what it printed."""

    def run(*arguments, **environment):
        import xgboost  # noqa: F401  so that its threads are limited too

        with threadpool_limits(1):  # on tiny data, threads only wait for each other
            words = list(map(str, arguments))
            result = CliRunner().invoke(app, words, env=environment, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.output

    return run


@pytest.fixture(scope="session")
def stays(tmp_path_factory):
    return write_psv_files(tmp_path_factory.mktemp("stays"), 400)


@pytest.fixture(scope="session")
def model_folder(sepsi, stays, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    sepsi("train", stays, "--recipe", "sepsi", "--output", folder)
    return folder
