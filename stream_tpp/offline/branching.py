"""Drawing a Hawkes process as a family tree, at a cost per event that does not grow with the marks.

Each event's children are drawn at once, and wait in a bag for their decay. Exponential delays have
no memory, so the next event is a random member of a bag, or an immigrant from the background.
"""

from typing import NamedTuple

import numpy as np

from stream_tpp.compiled.dice import uniform
from stream_tpp.compiled.jit import entry, kernel
from stream_tpp.compiled.lanes import LANE_NUMBERS, LANES, if_less, lane, load, splat, total
from stream_tpp.compiled.tables import Array, record
from stream_tpp.offline.drawing import Order

ALIAS = record(keep=np.float32, other=np.int32)
_MOST_CHILDREN = 256


class Family(NamedTuple):
    """Rows are by the parent's mark, and the last is the background's."""

    background: float
    decays: Array
    children: Array  # the Poisson CDF of their number
    kinds: Array  # Walker's alias table of a child's mark * 8 + decay
    bags: Array  # marks, by decay
    sizes: Array


def family_of(baseline: Array, influence: Array, decays: Array, room: int) -> Family:
    """`influence` is by [target, source, decay]."""
    marks = len(baseline)
    weights = np.zeros((marks + 1, marks, LANES))
    weights[:marks, :, : len(decays)], weights[marks, :, 0] = influence.swapaxes(0, 1), baseline
    weights = weights.reshape(marks + 1, -1) + 1e-300
    means, counts = weights.sum(axis=1, keepdims=True), np.arange(_MOST_CHILDREN)
    log_factorials = np.log(np.maximum(counts, 1)).cumsum()
    children = np.exp(counts * np.log(means) - means - log_factorials).cumsum(axis=1)
    children[:, -1] = 2.0
    kinds = np.zeros(weights.shape, ALIAS)
    _fill_aliases(weights * (weights.shape[1] / means), kinds)
    bags, sizes = np.zeros((LANES, room), np.int32), np.zeros(LANES, np.int64)
    return Family(float(means[marks, 0]), np.resize(decays, LANES), children, kinds, bags, sizes)


@entry
def _fill_aliases(heights: Array, kinds: Array) -> None:
    """Each short column is topped up from a tall one. A row's `heights` average 1."""
    for row in range(len(heights)):
        height, tall = heights[row], 0
        for column in range(height.size):
            kinds[row, column].keep, kinds[row, column].other = 1.0, column
        for column in range(height.size):
            short = column
            while height[short] < 1.0 and kinds[row, short].other == short:
                while tall < height.size and height[tall] < 1.0:
                    tall += 1
                if tall == height.size:
                    break
                kinds[row, short].keep, kinds[row, short].other = height[short], tall
                height[tall] -= 1.0 - height[short]
                short = tall


@kernel
def _kind(kinds: Array, dice: Array) -> int:
    spot = uniform(dice) * kinds.size
    column = int(spot)
    # Arithmetic, since a branch here would be mispredicted half the time.
    return int(column + (spot - column >= kinds[column].keep) * (kinds[column].other - column))


@entry
def draw_family(
    family: Family, order: Order, progresses: Array, dice: Array, times: Array, marks: Array
) -> int:
    """As `draw_events`, but `times` come filled with exponential draws, which it replaces.

    It also stops when a bag is nearly full.
    """
    progress, bags, sizes = progresses[0], family.bags, family.sizes
    numbers, time = load(LANE_NUMBERS), progress.time
    rates = splat(0.0)  # of each bag and those before it
    for bag in range(LANES):
        rates += if_less(numbers, bag, 0.0, family.decays[bag] * sizes[bag])
    for count in range(times.size):
        rate = family.background + lane(rates, LANES - 1)
        time += times[count] / rate
        if time > order.until:
            progress.ended = True
            return count
        bag = int(total(if_less(uniform(dice) * rate, rates, 0.0, 1.0)))
        if bag == LANES or sizes[bag] == 0:  # the second only through rounding
            mark = _kind(family.kinds[-1], dice) // LANES
        else:
            member = int(uniform(dice) * sizes[bag])
            sizes[bag] -= 1
            mark, bags[bag, member] = bags[bag, member], bags[bag, sizes[bag]]
            rates -= if_less(numbers, bag, 0.0, family.decays[bag])
        progress.time = times[count] = time
        marks[count] = mark
        children, chance, born, crowded = family.children[mark], uniform(dice), 0, False
        while chance > children[born]:
            kind = _kind(family.kinds[mark], dice)
            bag = kind % LANES
            bags[bag, sizes[bag]] = kind // LANES
            sizes[bag] += 1
            rates += if_less(numbers, bag, 0.0, family.decays[bag])
            born += 1
            crowded |= sizes[bag] + 2 * _MOST_CHILDREN > bags.shape[1]
        if crowded:
            return count + 1
    return times.size


def with_room(family: Family) -> Family:
    if family.sizes.max() + 2 * _MOST_CHILDREN <= family.bags.shape[1]:
        return family
    return family._replace(bags=np.hstack([family.bags, family.bags]))
