"""What the command line must know of the models, without importing numba."""

from typing import Literal

Head = Literal["mixture", "gompertz", "exponential", "gaussian"]
Method = Literal["branching", "inverse", "thinning"]
MODEL_NAMES = (
    "auto, hawkes, rnn, poisson, inhomogeneous, self-correcting, terminating, markov, ctmc"
)
