"""Streaming online learning for temporal point processes."""

import importlib
from typing import TYPE_CHECKING, Any

from stream_tpp.errors import InputError

if TYPE_CHECKING:
    from stream_tpp.engine.forecast import Forecast
    from stream_tpp.estimators.classical import (
        ContinuousMarkov,
        InhomogeneousPoisson,
        Markov,
        Poisson,
        SelfCorrecting,
        Terminating,
    )
    from stream_tpp.estimators.ensemble import Auto
    from stream_tpp.estimators.hawkes import Hawkes
    from stream_tpp.estimators.recurrent import Recurrent
    from stream_tpp.offline.simulation import simulate

__all__ = [
    "Auto",
    "ContinuousMarkov",
    "Forecast",
    "Hawkes",
    "InhomogeneousPoisson",
    "InputError",
    "Markov",
    "Poisson",
    "Recurrent",
    "SelfCorrecting",
    "Terminating",
    "simulate",
]

# Imported on first use, so that `stream-tpp --help` does not wait for numba.
_HOMES = dict.fromkeys(__all__, "estimators.classical") | {
    "Auto": "estimators.ensemble",
    "Forecast": "engine.forecast",
    "Hawkes": "estimators.hawkes",
    "Recurrent": "estimators.recurrent",
    "simulate": "offline.simulation",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
