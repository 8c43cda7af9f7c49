from collections.abc import Sequence
from dataclasses import dataclass

from stream_tpp.compiled.tables import Array
from stream_tpp.engine.description import branching_ratio, parameters
from stream_tpp.estimators.detector import PointProcess
from stream_tpp.models.protocol import Summary


@dataclass(eq=False, repr=False)
class SelfExciting(PointProcess):
    """A model that has a Hawkes process in it."""

    decays: Sequence[float] | None = None
    memory: int | None = None

    @property
    def adjacency(self) -> Array:
        """[target, source]: an event's expected direct offspring, in the order of `marks`."""
        return self._summary().adjacency

    @property
    def baseline(self) -> Array:
        """Each mark's rate, per second, when nothing excites it."""
        return self._summary().baseline

    @property
    def branching_ratio(self) -> float:
        """The spectral radius of `adjacency`. At 1 or more, activity feeds itself."""
        return branching_ratio(self.adjacency)

    def _summary(self) -> Summary:
        summary = parameters(self._engine)
        assert summary is not None
        return summary


class Hawkes(SelfExciting):
    """A multivariate Hawkes process, learned in one pass by stochastic EM.

    Each event raises the intensity of the marks that it excites, and the effect decays:

        intensity[u](t) = baseline[u] + sum over past events i and decays m of
                          a[u, mark[i], m] * decays[m] * exp(-decays[m] * (t - time[i]))

    Baselines, influences and decays are all learned, and old evidence is forgotten. Marks of one
    key excite each other; keys do not.

    Parameters
    ----------
    decays
        Up to eight fixed decay rates, per second. By default eight are learned.
    memory
        About how many recent events the parameters reflect. By default 3,000, more with many marks.

    The others are those of `PointProcess`.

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

    model_name = "hawkes"
