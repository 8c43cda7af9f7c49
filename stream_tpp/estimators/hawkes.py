from collections.abc import Sequence
from typing import Any

from stream_tpp.compiled.tables import Array
from stream_tpp.engine.description import branching_ratio, parameters
from stream_tpp.engine.engine import Engine
from stream_tpp.engine.options import EngineOptions
from stream_tpp.errors import InputError
from stream_tpp.estimators.detector import FieldNames, PointProcess, duration_text, fields
from stream_tpp.events.durations import Duration
from stream_tpp.events.options import EventOptions, TimeUnit
from stream_tpp.models.hawkes.model import HawkesModel


class Hawkes(PointProcess):
    """A multivariate Hawkes process, learned in one pass by stochastic EM.

    Each event raises the intensity of the marks that it excites, and the effect decays:

        intensity[u](t) = baseline[u] + sum over past events i and decays m of
                          a[u, mark[i], m] * decays[m] * exp(-decays[m] * (t - time[i]))

    Baselines, influences and decays are all learned, and old evidence is forgotten. Keys and marks
    are discovered as they arrive. Marks of one key excite each other; keys do not.

    Parameters
    ----------
    decays
        Up to eight fixed decay rates, per second. By default eight are learned.
    memory
        About how many recent events the parameters reflect. By default 3,000, more with many marks.
    time, key, mark
        The names of the fields; several are joined. By default "time", "key" and "mark".
    time_unit, time_format, timezone, time_origin
        How times are written, where that is not evident.
    resolution
        The clock's tick, such as "1d". By default it is inferred.
    max_keys, max_marks, max_busy_keys
        Caps on keys, on marks, and on keys with parameters of their own.
    seed
        Seeds the draws within a coarse clock's tick, and samples.

    Examples
    --------
    >>> import numpy as np
    >>> from stream_tpp import Hawkes
    >>> random = np.random.default_rng(0)
    >>> calls = np.cumsum(random.exponential(60, 2000))
    >>> replies = calls + random.exponential(1, 2000)
    >>> times = np.concatenate([calls, replies])
    >>> marks = np.repeat(["call", "reply"], 2000)[np.argsort(times)]
    >>> model = Hawkes()
    >>> model.learn_many({"time": np.sort(times), "mark": marks})
    >>> model.marks
    ['call', 'reply']
    >>> model.adjacency.round().tolist()
    [[0.0, 0.0], [1.0, 0.0]]

    A call is answered within seconds, and an hour without any is a surprise.

    >>> now = times.max() + 50
    >>> model.learn_one({"time": now, "mark": "call"})
    >>> model.forecast().quantile(0.5) < 2
    True
    >>> model.score_one({"time": now + 3600, "mark": "call"}) > 3
    True
    """

    def __init__(
        self,
        decays: Sequence[float] | None = None,
        memory: int | None = None,
        time: FieldNames = None,
        key: FieldNames = None,
        mark: FieldNames = None,
        time_unit: TimeUnit | None = None,
        time_format: str | None = None,
        timezone: str = "UTC",
        time_origin: str | None = None,
        resolution: Duration | None = None,
        max_keys: int = EngineOptions.max_keys,
        max_marks: int = EngineOptions.max_marks,
        max_busy_keys: int = EngineOptions.max_busy_keys,
        seed: int | None = None,
    ) -> None:
        self.decays, self.memory = decays, memory
        self.time, self.key, self.mark = time, key, mark
        self.time_unit, self.time_format = time_unit, time_format
        self.timezone, self.time_origin = timezone, time_origin
        self.resolution, self.seed = resolution, seed
        self.max_keys, self.max_marks, self.max_busy_keys = max_keys, max_marks, max_busy_keys
        tick = duration_text(resolution, "resolution")
        limits = EngineOptions(seed or 0, tick, max_keys, max_marks, max_busy_keys)
        names = fields(time), fields(key), fields(mark)
        reading = EventOptions(*names, time_unit, time_format, timezone, time_origin)
        self._start(Engine(HawkesModel(decays, memory), limits), reading)

    @classmethod
    def _arguments_of(cls, engine: Engine) -> dict[str, Any]:
        if engine.core.model.name != HawkesModel.name:
            raise InputError(f'The saved model is "{engine.core.model.name}", not "hawkes".')
        return engine.core.model.settings() | vars(engine.core.options)

    @property
    def adjacency(self) -> Array:
        """[target, source]: an event's expected direct offspring, in the order of `marks`."""
        return parameters(self._engine).adjacency

    @property
    def baseline(self) -> Array:
        """Each mark's rate, per second, when nothing excites it."""
        return parameters(self._engine).baseline

    @property
    def branching_ratio(self) -> float:
        """The spectral radius of `adjacency`. At 1 or more, activity feeds itself."""
        return branching_ratio(self.adjacency)
