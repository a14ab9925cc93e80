"""The models in force: those shipped, with whatever the site has promoted or put in shadow."""

import threading
from typing import cast

import msgspec
import structlog

from sepsi.errors import ModelError
from sepsi.risk.model import Card, Model, shipped_models
from sepsi.risk.scorer import Scorer
from sepsi.site import Site
from sepsi.store.database import Connection
from sepsi.store.models import installed_models, model_files
from sepsi.triage.model import TRIAGE, TriageModel, any_model

log = structlog.get_logger(__name__)


def stored_model(connection: Connection, name: str, version: str) -> Model | TriageModel:
    card, weights = model_files(connection, name, version)
    try:
        return any_model(msgspec.json.decode(card, type=Card), weights)
    except msgspec.DecodeError as error:
        raise ModelError(f"The card of model {name}@{version} is unreadable: {error}") from None


def usable_model(connection: Connection, name: str, version: str) -> Model | TriageModel | None:
    """None for one that this release refuses, as when an upgrade has changed the features."""
    try:
        return stored_model(connection, name, version)
    except ModelError:
        return None


class ModelRegistry:
    """Follows `sepsi models` without a restart.

    A refused model must not stop the scoring: the shipped one of its name stands in.
    """

    def __init__(self, site: Site) -> None:
        self._site = site
        self._shipped = {model.card.name: model for model in shipped_models()}
        self._current: tuple[object, Scorer] | None = None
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
        wanted = [each for each in installed_models(connection) if each.role != "idle"]
        wanted = [each for each in wanted if each.name != TRIAGE]  # not an hourly score
        with self._lock:
            if self._current is None or self._current[0] != wanted:
                loaded = []
                for name, version, role, _ in wanted:
                    if isinstance(model := usable_model(connection, name, version), Model):
                        loaded.append((model, role))
                    else:
                        log.error("model_refused", model=name, version=version, role=role)
                promoted = {model.card.name: model for model, role in loaded if role == "active"}
                shadows = [model for model, role in loaded if role == "shadow"]
                models = list((self._shipped | promoted).values())
                self._current = wanted, Scorer(models, self._site, shadows)
            return self._current[1]
