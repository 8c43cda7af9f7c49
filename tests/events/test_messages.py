import json

import pytest

from stream_tpp.events.decoder import Decoder
from stream_tpp.events.messages import DEEPEST, LONGEST_MESSAGE, message_records
from stream_tpp.events.options import EventOptions
from stream_tpp.events.tables import offsets
from tests.tables import decoded_messages


def message(time, **fields):
    return json.dumps({"time": time, "key": f"k{time}"} | fields).encode()


def nested(depth):
    return b'{"time": 9, "x": ' + b"[" * (depth - 1) + b"]" * (depth - 1) + b"}"


def padded(size):
    return message(9, pad="x" * (size - len(message(9, pad=""))))


BAD = {
    "bad UTF-8": (b'{"time": 2, "key": "\xff"}', "malformed: the text is not UTF-8"),
    "bad JSON": (b'{"time": 2', "malformed: not one JSON object"),
    "empty": (b"", "malformed: the message is empty"),
    "blank": (b" \n", "malformed: the message is empty"),
    "tombstone": (None, "malformed: the message is a tombstone"),
    "two objects": (b'{"time": 2}{"time": 3}', "malformed: not one JSON object"),
    "two lines": (b'{"time": 2}\n{"time": 3}', "malformed: not one JSON object"),
    "an array": (b'[{"time": 2}]', "malformed: not one JSON object"),
    "null": (b"null", "malformed: not one JSON object"),
    "half a surrogate": (b'{"time": 2, "key": "\\ud800"}', "malformed: "),
    "bare NaN": (b'{"time": NaN}', "malformed: "),
    "overflow": (b'{"time": 1e999}', "malformed: "),
    "endless digits": (b'{"time": ' + b"9" * 5000 + b"}", "malformed: "),
    "quoted NaN": (b'{"time": "NaN"}', "bad_time: "),
    "no time": (b"{}", "bad_time: it is missing"),
    "true as time": (b'{"time": true}', "bad_time: "),
    "list as time": (b'{"time": [2, 3]}', "bad_time: "),
    "too long": (padded(LONGEST_MESSAGE + 1), "over_limit: the message exceeds"),
    "too deep": (nested(DEEPEST + 1), "over_limit: the JSON is nested"),
    "far too deep": (nested(100_000), "over_limit: the JSON is nested"),
}


@pytest.mark.parametrize("place", range(3))
@pytest.mark.parametrize("case", BAD)
def test_a_bad_message_leaves_its_neighbours_alone(case, place):
    bad, reason = BAD[case]
    others = [n for n in range(3) if n != place]
    batch = decoded_messages([bad if n == place else message(n) for n in range(3)])
    assert batch.events["offset", "time", "key"].rows() == [(n, n, f"k{n}") for n in others]
    assert batch.rejected["offset"].to_list() == [place]
    assert batch.rejected["reason"][0].startswith(reason)


@pytest.mark.parametrize("case", BAD)
def test_a_bad_message_is_rejected_in_a_batch_of_its_own(case):
    batch = decoded_messages([BAD[case][0]], keep=("x",))
    assert (batch.events.height, batch.rejected.height, batch.clock) == (0, 1, None)


def test_a_filter_does_not_hide_a_malformed_message():
    batch = decoded_messages([message(1), b"\xff{", message(2)], where=("key=k1",))
    assert (batch.events.height, batch.filtered) == (1, 1)
    assert batch.rejected["offset", "raw"].rows() == [(1, "\\xff{")]


def test_messages_at_the_limits_are_events():
    brackets_in_text = message(9, note='\\"' + "[" * 1000)
    batch = decoded_messages([padded(LONGEST_MESSAGE), nested(DEEPEST), brackets_in_text])
    assert batch.events.height == 3


def test_dots_reach_inside_unless_a_field_has_that_name():
    messages = [message(1, a={"b": "in"}), message(2, **{"a.b": "flat"}), message(3, a=5)]
    batch = decoded_messages(messages, mark=("a.b",))
    assert batch.events["mark"].to_list() == ["in", "flat"]
    assert batch.rejected["reason"].to_list() == ["missing_field: a.b is empty or absent"]


def test_a_label_does_not_depend_on_its_neighbours():
    messages = [message(1, mark=mark) for mark in (7, 7.5, "7", True, None, 10**20, [1, "a"])]
    alone = [decoded_messages([each]).events["mark"][0] for each in messages]
    assert alone == ["7", "7.5", "7", "true", None, str(10**20), '[1,"a"]']
    assert decoded_messages(messages).events["mark"].to_list() == alone
    assert decoded_messages(messages[:2]).events["mark"].to_list() == alone[:2]


def test_kept_fields_that_would_outgrow_a_record_are_rejected():
    swelling = b'{"time": 1, "n": [' + b",".join([b"1e15"] * 70_000) + b"]}"
    decoder = Decoder(EventOptions(keep=("n",)))
    messages = [swelling, b"{bad", b'{"time": 2, "n": 1}']
    batch = decoder.decode(message_records(messages, offsets(0, 3), decoder))
    assert batch.events["offset"].to_list() == [2]
    assert [reason.split(":")[0] for reason in batch.rejected["reason"]] == [
        "over_limit",
        "malformed",
    ]
