import gc
import weakref

from monitor.events.batch import TextChunk
from monitor.events.decoder import Decoder
from monitor.events.formats.records import LineIndex
from monitor.events.schema import EventSchema


def test_a_chunk_with_bad_lines_is_freed_without_the_cycle_collector(monkeypatch):
    made, create = [], LineIndex.__init__

    def remember(index, *arguments):
        made.append(weakref.ref(index))
        create(index, *arguments)

    monkeypatch.setattr(LineIndex, "__init__", remember)
    data = b'{"ts":1772366400,"score":0.5}\n{"score":0.5}\n{"ts":1772366400}\n{broken\n'
    gc.disable()
    try:
        batch = Decoder(EventSchema(classes=("a", "b"))).decode(TextChunk("x", 1, data), now=2e9)
        assert (len(batch), batch.rejects.counts.total()) == (1, 3)
        assert {index() for index in made} == {None}
    finally:
        gc.enable()
