"""Streaming online learning for temporal point processes."""

import importlib
from typing import TYPE_CHECKING, Any

from stream_tpp.errors import InputError

if TYPE_CHECKING:
    from stream_tpp.engine.forecast import Forecast
    from stream_tpp.estimators.hawkes import Hawkes

__all__ = ["Forecast", "Hawkes", "InputError"]

# Imported on first use, so that `stream-tpp --help` does not wait for numba.
_HOMES = {"Forecast": "engine.forecast", "Hawkes": "estimators.hawkes"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
