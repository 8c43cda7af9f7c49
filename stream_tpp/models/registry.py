"""Models by name."""

import inspect
from typing import Any

from stream_tpp.errors import InputError
from stream_tpp.models.classical.correcting import SelfCorrectingModel
from stream_tpp.models.classical.piecewise import InhomogeneousModel, TerminatingModel
from stream_tpp.models.classical.steady import ContinuousMarkovModel, MarkovModel, PoissonModel
from stream_tpp.models.ensemble import EnsembleModel
from stream_tpp.models.hawkes.model import HawkesModel
from stream_tpp.models.protocol import Model
from stream_tpp.models.recurrent.model import RecurrentModel

_CLASSES: list[type[Model]] = [
    *(EnsembleModel, HawkesModel, RecurrentModel, PoissonModel, InhomogeneousModel),
    *(SelfCorrectingModel, TerminatingModel, MarkovModel, ContinuousMarkovModel),
]
MODELS = {each.name: each for each in _CLASSES}
DEFAULT_MODEL = EnsembleModel.name


def make_model(name: str | None, **settings: Any) -> Model:
    """Settings that are None are left at their defaults."""
    name = name or DEFAULT_MODEL
    given = {setting: value for setting, value in settings.items() if value is not None}
    for setting in given.keys() - settings_of(name):
        raise InputError(f'The model "{name}" has no setting "{setting}".')
    return MODELS[name](**given)


def settings_of(name: str) -> set[str]:
    if name not in MODELS:
        raise InputError(f'There is no model "{name}". The models are: {", ".join(MODELS)}.')
    return set(inspect.signature(MODELS[name]).parameters)
