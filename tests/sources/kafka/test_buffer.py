"""Places and positions survive the shortcut that Kafka's messages take."""

from confluent_kafka import Message
from hypothesis import given
from hypothesis import strategies as st

from monitor.sources.kafka.buffer import MessageBuffer

STEPS = st.tuples(st.sampled_from([0, 0, 0, 1]), st.sampled_from([1, 1, 1, 2]))


@given(st.lists(st.lists(STEPS, max_size=6), min_size=1, max_size=5))
def test_any_mix_of_partitions_and_holes(polls):
    buffer, newest, places = MessageBuffer(), {}, []
    for poll in polls:
        messages = []
        for partition, step in poll:
            newest[partition] = newest.get(partition, 0) + step
            places.append(f"{partition}@{newest[partition]}")
            messages.append(Message("t", partition, newest[partition], value=places[-1].encode()))
        buffer.add(messages)
    assert {partition: last.offset() for partition, last in buffer.lasts.items()} == newest
    assert [place for chunk in buffer.chunks("t") for place in chunk.places] == places
    assert [body.decode() for body in buffer.bodies] == places
