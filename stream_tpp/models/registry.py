"""Models by name."""

import inspect
from collections.abc import Callable
from typing import Any

from stream_tpp.errors import InputError
from stream_tpp.models.hawkes.model import HawkesModel
from stream_tpp.models.protocol import Model

MODELS: dict[str, Callable[..., Model]] = {"hawkes": HawkesModel}
DEFAULT_MODEL = "hawkes"


def make_model(name: str | None, **settings: Any) -> Model:
    """Settings that are None are left at their defaults."""
    name = name or DEFAULT_MODEL
    if name not in MODELS:
        raise InputError(f'There is no model "{name}". The models are: {", ".join(MODELS)}.')
    given = {setting: value for setting, value in settings.items() if value is not None}
    for setting in given.keys() - inspect.signature(MODELS[name]).parameters.keys():
        raise InputError(f'The model "{name}" has no setting "{setting}".')
    return MODELS[name](**given)
