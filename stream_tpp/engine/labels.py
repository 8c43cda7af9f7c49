"""Keys and marks are text outside the engine and numbers inside it."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from stream_tpp.compiled.tables import Array

Label = str | None
UNKNOWN = -1


class Coded(NamedTuple):
    """A column of labels, as codes into its distinct values."""

    codes: Array
    labels: list[Label]

    @classmethod
    def of(cls, column: pl.Series) -> "Coded":
        if column.null_count() == len(column):
            return cls(np.zeros(len(column), np.uint32), [None])
        if column.dtype.is_integer() and not column.null_count():
            numbers = column.to_numpy()
            low, high = int(numbers.min()), int(numbers.max())
            if high - low < len(numbers) // 100:  # then naming some that are absent costs nothing
                labels: list[Label] = [str(number) for number in range(low, high + 1)]
                return cls(
                    np.subtract(
                        numbers, low, out=np.empty(len(numbers), np.uint32), casting="unsafe"
                    ),
                    labels,
                )
        texts = column.cast(pl.String)
        distinct = texts.unique().drop_nulls()
        codes = texts.cast(pl.Enum(distinct)).to_physical().cast(pl.UInt32).fill_null(len(distinct))
        return cls(codes.to_numpy(), distinct.to_list() + [None] * bool(column.null_count()))


class Labels:
    """Which label holds which number. Numbers below `reserved` belong to none."""

    def __init__(self, labels: Iterable[Label] = (), reserved: int = 0) -> None:
        self.in_order = list(labels)
        self.numbers = {label: number for number, label in enumerate(self.in_order, reserved)}
        self._reserved = reserved

    def look_up(self, labels: list[Label]) -> Array:
        find = self.numbers.get
        return np.array([find(label, UNKNOWN) for label in labels], np.int64)

    def assign(self, labels: list[Label], codes: Array, numbers: Array) -> None:
        """Record that `labels[code]` now holds `numbers[code]`, in place of any evicted label."""
        codes = codes[np.argsort(numbers[codes])]
        for code, number in zip(codes.tolist(), numbers[codes].tolist(), strict=True):
            index = number - self._reserved
            if index == len(self.in_order):
                self.in_order.append(labels[code])
            else:
                if self.numbers.get(self.in_order[index]) == number:
                    del self.numbers[self.in_order[index]]
                self.in_order[index] = labels[code]
            self.numbers[labels[code]] = number
