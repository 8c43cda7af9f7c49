"""The expected count within a horizon, for a model that has no formula: by running it forward."""

import math

import numpy as np

from stream_tpp.compiled.dice import choose, uniform
from stream_tpp.compiled.jit import kernel
from stream_tpp.compiled.lanes import lane, splat
from stream_tpp.compiled.tables import Array
from stream_tpp.laws.law import hazards, invert, sample
from stream_tpp.models.protocol import (
    BLANK,
    Assessment,
    Gap,
    Horizon,
    ModelState,
    Place,
    clear_key,
    copy_key,
    learn,
    marks_at,
    new_place,
    next_law,
    remember,
)
from stream_tpp.models.ties import write_tied_marks


@kernel
def simulated_count(
    model: ModelState, place: Place, horizon: Horizon, by_mark: Array, dice: Array
) -> float:
    """Paths borrow the blank key's row, and leave it empty. `by_mark` and `dice` are scratch.

    The chance of a first event is exact, and the paths are drawn given that there is one. A path
    that outruns its share of the effort is finished at the key's mean rate.
    """
    law, dice[0] = next_law(model, place), 0
    before = lane(hazards(law, splat(horizon.start))[0], 0)
    chance = -math.expm1(before - lane(hazards(law, splat(horizon.start + horizon.length))[0], 0))
    if not chance > 0:
        return horizon.ties_now
    longest = int(math.sqrt(horizon.effort))
    steps = paths = 0
    times, offset = 0.0, uniform(dice)
    while steps < horizon.effort:
        stratum = (offset + 0.6180339887498949 * paths) % 1.0
        level = max(-math.log1p(-chance * stratum), 1e-300)
        first = min(lane(invert(law, horizon.start, splat(level)), 0), horizon.length)
        copy_key(model, place, BLANK)
        count, left = _follow(model, place, horizon, first, longest, by_mark, dice)
        times += count + left / horizon.typical_gap
        steps, paths = steps + count + 1, paths + 1
    clear_key(model, new_place(BLANK, place.profile, place.marks, False, 0.0))
    return horizon.ties_now + chance * times / (paths * (1.0 - horizon.tie))


@kernel
def _follow(
    model: ModelState,
    place: Place,
    horizon: Horizon,
    first: float,
    longest: int,
    by_mark: Array,
    dice: Array,
) -> tuple[int, float]:
    """How many distinct times one path has, and how much of the horizon it did not reach."""
    left, clock = horizon.start + horizon.length, place.clock
    for count in range(longest):
        here = new_place(BLANK, place.profile, place.marks, False, clock)
        law = next_law(model, here)
        gap = wait = sample(law, 0.0, dice) if count else horizon.start + first
        if horizon.tick > 0:
            gap = max(np.ceil(wait / horizon.tick - 1e-9), 1.0) * horizon.tick
        if gap > left + 1e-6 * horizon.tick and count:
            return count, 0.0
        left, clock = max(left - gap, 0.0), clock + gap
        marks_at(model, here, law, wait, by_mark)
        mark = choose(by_mark, place.marks, dice)
        learn(model, here, mark, Assessment(wait, 0.0, 0.0, 0.0, 0), Gap(gap, 0.0, 0.0), 0.0)
        for _ in range(longest):
            remember(model, here, mark, 0.0)
            if uniform(dice) >= horizon.tie:
                break
            write_tied_marks(horizon.ties, place.profile, mark, place.marks, by_mark)
            mark = choose(by_mark, place.marks, dice)
    return longest, left
