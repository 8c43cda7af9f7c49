"""The engine's state, and the Python side of its loop: room to grow, labels and promotions."""

import contextlib
import math
from typing import NamedTuple

import numpy as np
import polars as pl

from stream_tpp.alerts.calibration import start_calibration
from stream_tpp.compiled.jit import box, compiled_note
from stream_tpp.compiled.tables import (
    Array,
    Record,
    Row,
    Sizes,
    allocate,
    class_names,
    extract,
    grown,
    walk,
)
from stream_tpp.engine import step
from stream_tpp.engine.keys import MAX_PROFILE_CELLS
from stream_tpp.engine.labels import UNKNOWN, Coded, Label, Labels
from stream_tpp.engine.options import EngineOptions
from stream_tpp.engine.state import EngineState, clock_of, since_last
from stream_tpp.events.batch import REST, VALUE
from stream_tpp.events.clock import Clock, Time
from stream_tpp.models.protocol import BLANK, BUSY, SHARED, Model, Place, new_place
from stream_tpp.models.ties import Ties

_EXACT_MARK_ROOM = 16  # below this no room is spared, since every key's row pays for it


class Events(NamedTuple):
    times: Array
    time_rests: Array
    keys: Coded
    marks: Coded


def events_of(events: pl.DataFrame) -> Events:
    times = events[VALUE].to_numpy(), events[REST].to_numpy()
    return Events(*times, Coded.of(events["key"]), Coded.of(events["mark"]))


class Wanted(NamedTuple):
    results: bool = False
    intensities: bool = False
    horizon: float | None = None  # in the stream's unit
    prospects: bool = False


def new_state(model: Model, sizes: Sizes, seed: int = 0) -> EngineState:
    state: EngineState = allocate(
        EngineState, sizes, ties=allocate(Ties, sizes), model=model.allocate(sizes, seed)
    )
    return state


class Core:
    def __init__(self, model: Model, options: EngineOptions) -> None:
        self.model = model
        self.options = options
        self.clock: Clock | None = None
        self.keys = Labels(reserved=BLANK + 1)
        self.marks = Labels()
        self.hold(new_state(model, Sizes(keys=2, marks=1, profiles=1), options.seed))
        self._note = compiled_note("-".join(class_names(self.state.model)))
        start_calibration(self.state.calibration[0])
        stream = self.stream
        stream.keys = stream.profiles = 1
        stream.weight = 1.0
        stream.since = stream.origin = stream.until = math.nan
        stream.seed, stream.max_keys = options.seed, options.max_keys
        stream.max_marks = options.max_marks

    def hold(self, state: EngineState) -> None:
        self.state = state
        self.stream: Record = Row(state.stream, 0)
        self._boxed = box(state)
        self._by_profile = [array for _, table, array in walk(state) if table.axes[0] == "profiles"]
        self._has_unit = bool(self.stream.unit > 0)

    @property
    def used(self) -> Sizes:
        return Sizes(int(self.stream.keys), int(self.stream.marks), int(self.stream.profiles))

    @property
    def room(self) -> Sizes:
        return Sizes(len(self.state.keys), len(self.state.by_mark), len(self.state.owners))

    @property
    def is_compiled(self) -> bool:
        """Whether the loop has been compiled for this kind of state, so that it starts at once."""
        return self._note is not None and self._note.exists()

    def set_unit(self, unit: float) -> None:
        assert self.clock is not None
        self.stream.unit, self._has_unit = unit, True
        self.model.set_unit(self.state.model, self.clock.to_seconds(unit))
        if self._note:  # the loop has run by now
            with contextlib.suppress(OSError):
                self._note.parent.mkdir(exist_ok=True)
                self._note.touch()

    def place(self, row: int) -> Place:
        key = Row(self.state.keys, row)
        return Place(
            row, int(key.profile), int(self.stream.marks), False, clock_of(self.stream, key)
        )

    def apart(self, row: int) -> tuple[EngineState, Place]:
        """A copy of all that concerns one key, with a blank row beside it, and its place there."""
        place = self.place(row)
        state = extract(self.state, keys=[BLANK, row], profiles=[place.profile])
        return state, new_place(1, 0, place.marks, False, place.clock)

    def score(self, time: Time, key: Label, mark: Label) -> float:
        if not self._has_unit:
            return 0.0
        known = self.marks.numbers
        row = self.keys.numbers.get(key, BLANK)
        return step.score_event(self._boxed, row, known.get(mark, len(known)), *time)

    def learn(self, time: Time, key: Label, mark: Label) -> int:
        """One event. Returns its outcome."""
        row, index = self.keys.numbers.get(key), self.marks.numbers.get(mark)
        if row is None or index is None or not self._has_unit:
            first = np.zeros(1, np.uint32)
            times = np.array([time.value]), np.array([time.rest])
            work = self.run(Events(*times, Coded(first, [key]), Coded(first, [mark])), Wanted())
            return int(work.outcomes[0])
        outcome, need = step.learn_event(self._boxed, row, index, *time)
        if need == step.NEEDS_PROFILE:
            self._promote(row)
        return outcome

    def run(self, events: Events, wanted: Wanted) -> step.Work:
        work = self._work(events, wanted)
        serials, marks = work.key_serials.copy(), work.mark_indices.copy()
        position = 0
        while position < len(work.times):
            position, need = step.run_events(self._boxed, work, position)
            if need == step.NEEDS_PROFILE:
                self._promote(work.key_rows[work.keys[position]])
                position += 1
            elif need == step.NEEDS_UNIT:
                self.set_unit(self.stream.unit)
            elif need == step.NEEDS_KEY_ROOM:
                self._grow(keys=min(2 * self.room.keys, self.options.max_keys + 1))
            elif need == step.NEEDS_MARK_ROOM:
                count, waiting = self.room.marks, np.count_nonzero(work.mark_indices == UNKNOWN)
                spare = 0 if count < _EXACT_MARK_ROOM else count // 4
                self._grow(marks=count + max(min(int(waiting), _EXACT_MARK_ROOM), spare))

        present = self.state.keys["serial"][work.key_rows] == work.key_serials
        admitted = np.flatnonzero((work.key_serials != serials) & present)
        self.keys.assign(events.keys.labels, admitted, work.key_rows)
        new_marks = np.flatnonzero(work.mark_indices != marks)
        self.marks.assign(events.marks.labels, new_marks, work.mark_indices)
        return work

    def _work(self, events: Events, wanted: Wanted) -> step.Work:
        count, rows = len(events.times), self.keys.look_up(events.keys.labels)
        marks = min(len(self.marks.in_order) + len(events.marks.labels), self.options.max_marks)
        return step.Work(
            _read_only(events.times),
            _read_only(events.time_rests),
            _read_only(events.keys.codes),
            _read_only(events.marks.codes),
            key_rows=rows,
            key_serials=self.state.keys["serial"][np.maximum(rows, BLANK)],
            mark_indices=self.marks.look_up(events.marks.labels),
            outcomes=np.zeros(count, np.int8),
            results=np.zeros(count if wanted.results else 0, step.RESULT),
            intensities=np.full((count if wanted.intensities else 0, marks), np.nan),
            within_horizon=np.zeros((0 if wanted.horizon is None else count, 2)),
            prospects=np.full((count if wanted.prospects else 0, 1 + step.LEADING_MARKS), np.nan),
            horizon=float(wanted.horizon or 0.0),
        )

    def _grow(self, **sizes: int) -> None:
        self.hold(grown(self.state, self.room._replace(**sizes)))

    def _promote(self, row: int) -> None:
        """Give a busy key a profile of its own, if one can be had."""
        profile = self._free_profile(row)
        if profile is None:
            return
        for table in self._by_profile:
            table[profile] = table[SHARED]
        self.state.owners[profile] = row
        self.state.keys["profile"][row] = profile
        self.model.specialise(self.state.model, self.place(row))

    def _free_profile(self, row: int) -> int | None:
        stream, keys, used = self.stream, self.state.keys, self.used
        most = min(self.options.max_busy_keys, max(MAX_PROFILE_CELLS // used.marks**2, 1))
        if used.profiles <= most:
            if used.profiles == self.room.profiles:
                self._grow(profiles=min(2 * used.profiles, most + 1))
            self.stream.profiles += 1
            return used.profiles
        # Take over from an owner that has been quiet for as long as this key took to get busy.
        stream.demotion_hand = stream.demotion_hand % (used.profiles - 1) + 1
        owner = self.state.owners[stream.demotion_hand]
        now = Time(keys["time"][row], keys["time_rest"][row])
        quiet = since_last(Row(keys, owner), now) / stream.unit
        if owner != BLANK and quiet < BUSY * keys["mean_gap"][row]:
            return None
        keys["profile"][owner] = SHARED
        return int(stream.demotion_hand)


def _read_only(array: Array) -> Array:
    """polars lends read-only arrays. Making all of them so saves a second compilation."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view
