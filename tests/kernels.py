"""Every estimator. Run as a program, it compiles their kernels, each once and side by side."""

import functools
import os
from concurrent.futures import ProcessPoolExecutor

import stream_tpp
from tests import streams

# Each takes the settings that all estimators share. Add a new model here.
ESTIMATORS = {
    "auto": stream_tpp.Auto,
    "rnn": stream_tpp.Recurrent,
    "rnn-gompertz": functools.partial(stream_tpp.Recurrent, "gompertz"),
    "rnn-gaussian": functools.partial(stream_tpp.Recurrent, "gaussian"),
    "hawkes": stream_tpp.Hawkes,
    "poisson": stream_tpp.Poisson,
    "inhomogeneous": stream_tpp.InhomogeneousPoisson,
    "self-correcting": stream_tpp.SelfCorrecting,
    "rnn-exponential": functools.partial(stream_tpp.Recurrent, "exponential"),
    "periodic": functools.partial(stream_tpp.InhomogeneousPoisson, period="1min"),
    "terminating": stream_tpp.Terminating,
    "markov": functools.partial(stream_tpp.Markov, 3),
    "ctmc": stream_tpp.ContinuousMarkov,
}


def use(name):
    model = ESTIMATORS[name]()
    model.learn_many(streams.poisson(3))
    model.score_one({"time": 100})
    model.learn_one({"time": 100})
    forecast = model.forecast()
    return forecast.mean(), forecast.expected_count(1), forecast.intensities


if __name__ == "__main__":
    with ProcessPoolExecutor(min(os.cpu_count(), 4)) as pool:
        list(pool.map(use, ESTIMATORS))
