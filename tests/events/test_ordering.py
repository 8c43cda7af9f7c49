import tempfile

import numpy as np
import pytest

from stream_tpp.events import ordering
from stream_tpp.events.batch import VALUE
from tests.tables import decoded, random_cuts


@pytest.mark.parametrize("on_disk", [False, True])
@pytest.mark.parametrize("start", [0, 1_700_000_000_000_000_000])
def test_the_sort_is_stable_and_exact(on_disk, start, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    if on_disk:
        monkeypatch.setattr(ordering, "IN_MEMORY", 500)
    times = (start + np.random.default_rng(0).integers(0, 2000, 4000)).tolist()
    events = decoded({"time": times}).events
    sample = events[VALUE].to_numpy()[:: ordering.SAMPLE_EVERY]
    found = []
    for frame in ordering.in_time_order((events[cut] for cut in random_cuts(4000, 0)), sample):
        found += frame["offset"].to_list()
        assert any(tmp_path.iterdir()) == on_disk
    assert found == sorted(range(4000), key=times.__getitem__)
    assert not any(tmp_path.iterdir())
