"""The textbook models, as baselines. Their other arguments are those of `PointProcess`."""

from dataclasses import dataclass

from stream_tpp.estimators.detector import PointProcess


@dataclass(eq=False, repr=False, kw_only=True)
class _Classical(PointProcess):
    memory: int | None = None  # about how many recent events the parameters reflect


class Poisson(_Classical):
    """A constant rate for each mark."""

    model_name = "poisson"


@dataclass(eq=False, repr=False)
class InhomogeneousPoisson(_Classical):
    """A rate that depends on the time alone, and repeats after any `period`, such as "1d"."""

    model_name = "inhomogeneous"

    period: str | None = None


class SelfCorrecting(_Classical):
    """intensity = exp(level + growth * time - relief * events): more regular than Poisson."""

    model_name = "self-correcting"


class Terminating(_Classical):
    """A hazard by the time since the key's last event. A key may never have another."""

    model_name = "terminating"


@dataclass(eq=False, repr=False)
class Markov(_Classical):
    """The mark depends on the last `order` marks, 1 to 3, and the rate is constant."""

    model_name = "markov"

    order: int = 1


class ContinuousMarkov(_Classical):
    """The continuous-time Markov chain: both the mark and the rate depend on the last mark."""

    model_name = "ctmc"
