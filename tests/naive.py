"""Slow, obvious twins of the kernels. They share no code with the package."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from scipy import integrate, optimize


def integral(function, start, end):
    """In pieces of growing length, so that no time scale is stepped over."""
    edges = start + (end - start) * np.append(0, np.geomspace(1e-10, 1, 21))
    pieces = itertools.pairwise(edges)
    return sum(integrate.quad(function, low, high, epsabs=0)[0] for low, high in pieces)


@dataclass
class Law:
    """A background of `events` in `time`, and offspring that are pending at each decay."""

    events: float
    time: float
    pending: np.ndarray
    decays: np.ndarray

    def hazard(self, wait):
        excited = self.pending * self.decays * np.exp(-self.decays * wait)
        return self.events / (self.time + wait) + excited.sum()

    def cumulative(self, wait):
        excited = -self.pending * np.expm1(-self.decays * wait)
        return self.events * math.log1p(wait / self.time) + excited.sum()

    def survival(self, wait, after=0.0):
        return math.exp(self.cumulative(after) - self.cumulative(wait))

    def invert(self, after, level):
        def excess(log_wait):
            return self.cumulative(after + math.exp(log_wait)) - self.cumulative(after) - level

        return math.exp(optimize.brentq(excess, -100, 300, xtol=1e-13))


class Hawkes:
    """Stochastic EM for one key on a continuous clock, over a list of all past events.

    Marks are numbered as they appear, and the first gap must be 1.
    """

    def __init__(self, decays=None):
        self.learns_decays = decays is None
        self.decays = np.geomspace(0.01, 10, 8) if decays is None else np.array(decays)
        terms = len(self.decays)
        self.times, self.marks, self.left = np.zeros(0), np.zeros(0, int), np.zeros((0, terms))
        self.blame, self.exposure = np.zeros((0, 0, terms)), np.zeros((0, terms))
        self.average, self.averaged = np.zeros((0, 0, terms)), 0
        self.decay_blame, self.decay_lag = np.zeros(terms), np.zeros(terms)
        self.background, self.background_exposure = np.zeros(0), 1.0
        self.own_blame = self.own_time = self.history_length = 0.0
        self.weight, self.step, self.age, self.next_upkeep = 1.0, 0.5, 0, 0
        self.short_gap = self.mean_gap = 1.0

    def pending(self):
        """[target, past event, decay]: the children that are still to be born."""
        return (self.blame / self.exposure)[:, self.marks] * self.left

    def law(self):
        time = 2 * self.background_exposure / self.background.sum() + self.own_time
        return Law(2 + self.own_blame, time, self.pending().sum(axis=(0, 1)), self.decays)

    def baseline(self, wait=0.0):
        law = self.law()
        return law.events / (law.time + wait) * self.background / self.background.sum()

    def excitation(self, wait):
        return self.pending() * self.decays * np.exp(-self.decays * wait)

    def intensities(self, wait):
        return self.baseline(wait) + self.excitation(wait).sum(axis=(1, 2))

    def mark_probabilities(self, silence):
        law, waits = self.law(), silence + np.append(0, np.geomspace(1e-6, 1e3, 600))
        densities = [self.intensities(wait) * law.survival(wait, silence) for wait in waits]
        return integrate.simpson(densities, x=waits, axis=0)

    def simulated_counts(self, horizon, runs, random):
        """Events within the horizon, in each of many futures, drawn a generation at a time."""
        influence = self.blame / self.exposure

        def born(means):
            counts = random.poisson(means)
            return (np.repeat(index, counts[counts > 0]) for index in counts.nonzero())

        run, mark = born(np.tile(self.baseline() * horizon, (runs, 1)))
        heirs, heir_marks, terms = born(np.tile(self.pending().sum(axis=1), (runs, 1, 1)))
        time = np.append(
            random.uniform(0, horizon, len(run)), random.exponential(1 / self.decays[terms])
        )
        run, mark, counts = np.append(run, heirs), np.append(mark, heir_marks), np.zeros(runs)
        while (inside := time < horizon).any():
            run, mark, time = run[inside], mark[inside], time[inside]
            counts += np.bincount(run, minlength=runs)
            mark, parents, terms = born(influence[:, mark])
            run, time = run[parents], time[parents] + random.exponential(1 / self.decays[terms])
        return counts

    def learn(self, time, mark):
        if len(self.times):
            self.learn_gap(time - self.times[-1], mark)
        if mark == len(self.background):
            self.add_mark()
        self.times, self.marks = np.append(self.times, time), np.append(self.marks, mark)
        self.left = np.vstack([self.left, np.ones(len(self.decays))])

    def learn_gap(self, gap, mark):
        unprovoked = 1.0
        if mark < len(self.background):
            intensity = self.intensities(gap)[mark]
            unprovoked = self.baseline(gap)[mark] / intensity
            parents = self.weight * self.excitation(gap)[mark] / intensity
            np.add.at(self.blame[mark], self.marks, parents)
            self.decay_blame += parents.sum(axis=0)
            self.decay_lag += (self.times[-1] + gap - self.times) @ parents
            self.background[mark] += self.weight * unprovoked
        spent = self.left * -np.expm1(-self.decays * gap)
        np.add.at(self.exposure, self.marks, self.weight * spent)
        self.left = self.left * np.exp(-self.decays * gap)
        self.background_exposure += self.weight * gap
        self.own_blame = (1 - self.step) * self.own_blame + unprovoked
        self.own_time = (1 - self.step) * self.own_time + gap
        self.age += 1
        self.weight *= 1 + self.step
        self.history_length += self.step * (self.age - self.history_length)
        self.follow_gaps(gap)
        if self.age >= self.next_upkeep:
            self.upkeep()

    def add_mark(self):
        count, terms = len(self.background) + 1, len(self.decays)
        self.background = np.append(self.background, self.weight / 2)
        self.exposure = np.vstack([self.exposure, np.full(terms, self.weight)])
        one_more = ((0, 1), (0, 1), (0, 0))
        self.blame = np.pad(self.blame, one_more, constant_values=self.weight / (2 * count * terms))
        self.average = np.pad(self.average, one_more)

    def follow_gaps(self, gap):
        self.mean_gap += (gap - self.mean_gap) / min(self.age, 1000)
        pace = max(30 / self.age, 0.05)
        if self.age < 50:
            self.short_gap = min(self.short_gap, gap)
        else:
            self.short_gap *= 1 / (1 + 0.98 * pace) if gap < self.short_gap else 1 + 0.02 * pace

    def move_decays(self):
        slowest = 1 / (np.clip(self.history_length / 4, 1, 100) * self.mean_gap)
        anchors = np.geomspace(slowest, max(1 / self.short_gap, slowest * math.e**3), 8)
        leeway, stride = (anchors[1] / anchors[0]) ** 0.75, math.exp(max(0.3, 64 / self.age))
        with np.errstate(invalid="ignore"):
            best = np.nan_to_num(self.decay_blame / self.decay_lag)
        best = np.clip(best, anchors / leeway, anchors * leeway)
        self.decays = np.clip(best, self.decays / stride, self.decays * stride)

    def upkeep(self):
        if self.learns_decays:
            self.move_decays()
        marks, terms = self.exposure.shape

        def faded(evidence, prior):
            return prior + (evidence - prior) / self.weight

        self.exposure = faded(self.exposure, 0.1)
        least = 0.001 * self.exposure / (marks * terms)
        self.blame = np.maximum(faded(self.blame, 0.002 / (marks * terms)), least)
        self.background = np.maximum(faded(self.background, 2 / marks), 0.001 / self.step / marks)
        self.background_exposure /= self.weight
        self.decay_blame = np.maximum(self.decay_blame / self.weight, 1e-100)
        self.decay_lag = np.maximum(self.decay_lag / self.weight, 1e-100)
        period = min(max(self.age // 8, 1), 256)
        self.averaged += period
        pull = min(2 * period / self.averaged, 1)
        self.average += pull * (self.blame / self.exposure - self.average)
        self.weight, self.next_upkeep = 1.0, self.age + period
        self.step = max(0.5 * self.age**-0.62, 1 / (self.age + 2))


def hawkes_log_likelihoods(times, marks, baseline, adjacency, decay):
    """Of each event after the first, under a known process with one decay."""
    baseline, adjacency = np.array(baseline), np.array(adjacency)
    pending, values = np.zeros(len(baseline)), []
    for gap, previous, mark in zip(np.diff(times), marks, marks[1:], strict=False):
        pending = pending + adjacency[:, previous]
        kept = math.exp(-decay * gap)
        compensator = baseline.sum() * gap + pending.sum() * (1 - kept)
        pending *= kept
        values.append(math.log(baseline[mark] + decay * pending[mark]) - compensator)
    return np.array(values)


def tie_probability(times, run):
    """The faded share of the runs of this length that went on. Runs past 12 count as 12."""
    outcomes, length = [], 1
    for gap in np.diff(times):
        if min(length, 12) == min(run, 12):
            outcomes.append(gap == 0)
        length = length + 1 if gap == 0 else 1
    weights = 0.999 ** np.arange(len(outcomes))[::-1]
    return (weights @ np.array(outcomes) + (0.01 if run == 1 else 0.5)) / (weights.sum() + 1)


def score(thresholds, tail):
    """Up to the last threshold: 0 to 3, linear in the logarithm between thresholds."""
    return np.interp(-math.log(tail), -np.log([1, *thresholds]), [0, 1, 2, 3])


def surviving_keys(keys, cap):
    """Who is left, and how many went, if a newcomer always evicts the longest quiet key."""
    present, evictions = [], 0
    for key in keys:
        if key in present:
            present.remove(key)
        elif len(present) == cap:
            del present[0]
            evictions += 1
        present.append(key)
    return set(present), evictions
