"""The models in force: those shipped, with whatever the site has promoted or put in shadow."""

import threading
from typing import NamedTuple, cast

import msgspec
import structlog

from sepsi.errors import ModelError
from sepsi.risk.card import Card
from sepsi.risk.model import Model, shipped_models
from sepsi.risk.scorer import Scorer
from sepsi.site import Site
from sepsi.store.database import Connection
from sepsi.store.models import Installed, installed_models, model_files
from sepsi.triage.model import TRIAGE, TriageModel, any_model
from sepsi.views.health import RefusedModel

log = structlog.get_logger(__name__)


def stored_model(connection: Connection, name: str, version: str) -> Model | TriageModel:
    card, weights = model_files(connection, name, version)
    try:
        return any_model(msgspec.json.decode(card, type=Card), weights)
    except msgspec.DecodeError as error:
        raise ModelError(f"The card of model {name}@{version} is unreadable: {error}") from None


def model_or_error(
    connection: Connection, name: str, version: str
) -> Model | TriageModel | ModelError:
    """The error, for one that is damaged or comes from a later release."""
    try:
        return stored_model(connection, name, version)
    except ModelError as error:
        return error


class _Loaded(NamedTuple):
    wanted: list[Installed]
    scorer: Scorer
    refused: list[RefusedModel]


class ModelRegistry:
    """Follows `sepsi models` without a restart.

    A refused model must not stop the scoring: the shipped one of its name stands in, and
    `refused` reports it.
    """

    def __init__(self, site: Site) -> None:
        self._site = site
        self._shipped = {model.card.name: model for model in shipped_models()}
        self._current: _Loaded | None = None
        self._triage: TriageModel | None = None
        self._lock = threading.Lock()

    def triage(self, connection: Connection) -> TriageModel | None:
        """The promoted one. None is shipped, so nothing can stand in for one that is refused."""
        for name, version, role, _ in installed_models(connection):
            if (name, role) == (TRIAGE, "active"):
                model = self._triage
                if model is None or model.card.version != version:
                    model = cast(TriageModel, stored_model(connection, name, version))
                    self._triage = model
                return model
        return None

    def scorer(self, connection: Connection) -> Scorer:
        return self._loaded(connection).scorer

    def refused(self, connection: Connection) -> list[RefusedModel]:
        return self._loaded(connection).refused

    def _loaded(self, connection: Connection) -> _Loaded:
        wanted = [each for each in installed_models(connection) if each.role != "idle"]
        with self._lock:
            if self._current is None or self._current.wanted != wanted:
                self._current = self._load(connection, wanted)
            return self._current

    def _load(self, connection: Connection, wanted: list[Installed]) -> _Loaded:
        in_force, shadows, refused = dict(self._shipped), [], []
        for name, version, role, _ in wanted:
            match model_or_error(connection, name, version):
                case ModelError() as error:
                    shipped = self._shipped.get(name) if role == "active" else None
                    each = RefusedModel(
                        name=name,
                        version=version,
                        role=role,
                        problem=str(error),
                        stand_in=shipped.card.version if shipped else None,
                    )
                    refused.append(each)
                    log.error("model_refused", model=name, version=version, role=role)
                case Model() as model if role == "active":
                    in_force[name] = model
                case Model() as model:
                    shadows.append(model)
        return _Loaded(wanted, Scorer(list(in_force.values()), self._site, shadows), refused)
