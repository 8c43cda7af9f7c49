from dataclasses import dataclass

from stream_tpp.estimators.detector import PointProcess
from stream_tpp.models.names import Head


@dataclass(eq=False, repr=False)
class Recurrent(PointProcess):
    """A recurrent marked point process, trained as the events come.

    A GRU turns each key's history into a hidden state h, from which the next wait and mark are
    read. It can express what Hawkes cannot: regular rhythms, inhibition and long patterns.

    Parameters
    ----------
    head
        The law of the wait: a "mixture" of log-normals, conditioned on the mark; "gompertz", with
        intensity exp(v.h + w t + b); "exponential"; or "gaussian", cut off at zero.

    The others are those of `PointProcess`.

    Examples
    --------
    Two short gaps and a long one, over and over:

    >>> import numpy as np
    >>> from stream_tpp import Recurrent
    >>> gaps = np.tile([1, 1, 10], 2000) * np.random.default_rng(0).lognormal(0, 0.02, 6000)
    >>> model = Recurrent()
    >>> results = model.process_many({"time": gaps.cumsum()})
    >>> results["wait_q50"][-3:].round().tolist()
    [1.0, 10.0, 1.0]
    """

    model_name = "rnn"

    head: Head = "mixture"
