"""`--id`: recognising an event that is delivered again."""

from collections import deque
from collections.abc import Iterable

import polars as pl

from stream_tpp.events.batch import ID

REMEMBERED = 100_000


class RecentIds:
    """The ids of the latest events, each with its key: two symbols may both have a trade 17."""

    def __init__(self, ids: Iterable[str] = ()) -> None:
        self.in_order = deque(ids)
        self._known = set(self.in_order)

    def repeats(self, events: pl.DataFrame) -> pl.Series:
        """Which events have been seen. The others are remembered. An empty id never repeats."""
        key = pl.col("key").cast(pl.String).fill_null("")
        ids = events.select(pl.concat_str(key, pl.col(ID), separator="\0")).to_series()
        return pl.Series([self._is_repeat(each) for each in ids.to_list()], dtype=pl.Boolean)

    def _is_repeat(self, event_id: str | None) -> bool:
        if event_id is None or event_id in self._known:
            return event_id is not None
        self._known.add(event_id)
        self.in_order.append(event_id)
        if len(self.in_order) > REMEMBERED:
            self._known.remove(self.in_order.popleft())
        return False
