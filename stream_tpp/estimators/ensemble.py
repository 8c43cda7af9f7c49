from stream_tpp.estimators.hawkes import SelfExciting


class Auto(SelfExciting):
    """`Hawkes` and `Recurrent`, mixed by weights that follow how well each has done of late.

    The mixture is one law: its likelihood, scores and quantiles agree with each other. The
    parameters are those of `Hawkes`, and `adjacency` and `baseline` are that member's.

    Examples
    --------
    >>> import numpy as np
    >>> from stream_tpp import Auto
    >>> model = Auto()
    >>> model.learn_many({"time": np.random.default_rng(0).normal(60, 2, 3000).cumsum()})
    >>> model.weights["rnn"] > 0.9
    True
    """

    model_name = "auto"

    @property
    def weights(self) -> dict[str, float]:
        """Each member's, for the busiest key."""
        weights: dict[str, float] = self.describe()["weights"]
        return weights
