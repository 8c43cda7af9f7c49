"""The recurrent model's settings, and its rare work in Python."""

from typing import get_args

import numpy as np

from stream_tpp.compiled.lanes import LANES, UNITS
from stream_tpp.compiled.tables import Sizes, allocate
from stream_tpp.errors import InputError
from stream_tpp.models.layers import AVERAGE, GATES, VALUE
from stream_tpp.models.names import Head
from stream_tpp.models.protocol import SHARED, Model, Place
from stream_tpp.models.recurrent import following  # noqa: F401  it registers its kernels
from stream_tpp.models.recurrent.heads import (
    CENTRES,
    FREE,
    WIDTHS,
    GaussianHead,
    GompertzHead,
    MixtureHead,
)
from stream_tpp.models.recurrent.state import CONTEXT, RING, TIME_HEAD, RecurrentState

_HEADS = {
    "mixture": MixtureHead,
    "gompertz": GompertzHead,
    "exponential": GompertzHead,
    "gaussian": GaussianHead,
}


class RecurrentModel(Model):
    name = "rnn"

    def __init__(self, head: Head = "mixture") -> None:
        if head not in get_args(Head):
            raise InputError(f"head must be one of {', '.join(get_args(Head))}, not {head!r}.")
        self.head = head

    def allocate(self, sizes: Sizes, seed: int) -> RecurrentState:
        head = allocate(_HEADS[self.head], sizes)
        if self.head == "gompertz":
            head.sloped[0] = 1.0
        state: RecurrentState = allocate(RecurrentState, sizes, head=head)
        state.scales["variance"] = state.scales["mean_gap"] = 1.0
        state.dice[0] = seed
        weights = np.zeros((GATES + 1, CONTEXT + 1, UNITS))
        random = np.random.default_rng(seed)
        weights[:GATES, :-1] = random.normal(0, 0.12, (GATES, CONTEXT, UNITS))
        weights[0, -1] = np.linspace(-3, 2, UNITS)  # some units start out slow to forget
        if self.head == "mixture":
            weights[TIME_HEAD, -1, CENTRES:WIDTHS] = np.linspace(-1.75, 1.4, LANES)
            weights[TIME_HEAD, -1, WIDTHS:FREE] = np.linspace(-0.3, -1.0, LANES)
        state.blocks[:, :, VALUE] = state.blocks[:, :, AVERAGE] = weights
        return state

    def specialise(self, state: RecurrentState, place: Place) -> None:
        own = state.keys["scale"][place.key]
        if own["gaps"]:
            state.scales[place.profile] = own

    def make_example(self, state: RecurrentState, marks: int, random: np.random.Generator) -> None:
        """A network with random weights."""
        state.blocks[TIME_HEAD, :UNITS, AVERAGE, :FREE] = random.normal(0, 0.15, (UNITS, FREE))
        state.mark_blocks[:, :, AVERAGE] = random.normal(0, 0.5, state.mark_blocks[:, :, 0].shape)
        state.scales["centre"][SHARED] = -0.5

    def rehearse(self, state: RecurrentState, sequences: int) -> None:
        state.trainer["rehearsing"] = sequences > 0
        # The steps are the recorded sequences themselves, which a saved fit should not hold.
        state.ring.view(np.uint8)[:] = 0
        state.trainer["emptied"] = state.trainer["written"]
        state.trainer["cursor"] = state.trainer["written"] + 1

    def check_indices(self, state: RecurrentState, marks: int) -> bool:
        labels = [
            steps[name] for steps in (state.ring, state.last_steps) for name in ("mark", "target")
        ]
        return bool(
            all(each.min() >= 0 and each.max() <= marks for each in labels)
            and state.trainer["marks"][0] == marks
            and state.ring["next"].max() < RING
        )
