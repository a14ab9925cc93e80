"""The models in force: those shipped, with whatever the site has promoted or put in shadow."""

import threading

import msgspec

from sepsi.errors import ModelError
from sepsi.risk.model import Card, Model, shipped_models
from sepsi.risk.scorer import Scorer
from sepsi.site import Site
from sepsi.store.database import Connection
from sepsi.store.models import installed_models, model_files


def stored_model(connection: Connection, name: str, version: str) -> Model:
    card, weights = model_files(connection, name, version)
    try:
        return Model(msgspec.json.decode(card, type=Card), weights)
    except msgspec.DecodeError as error:
        raise ModelError(f"The card of model {name}@{version} is unreadable: {error}") from None


class Lineup:
    """Follows `sepsi models` without a restart."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._shipped = {model.card.name: model for model in shipped_models()}
        self._current: tuple[object, Scorer] | None = None
        self._lock = threading.Lock()

    def scorer(self, connection: Connection) -> Scorer:
        wanted = [each for each in installed_models(connection) if each.role != "idle"]
        with self._lock:
            if self._current is None or self._current[0] != wanted:
                loaded = [(stored_model(connection, *each[:2]), each.role) for each in wanted]
                promoted = {model.card.name: model for model, role in loaded if role == "active"}
                shadows = [model for model, role in loaded if role == "shadow"]
                models = list((self._shipped | promoted).values())
                self._current = wanted, Scorer(models, self._site, shadows)
            return self._current[1]
