"""The `change` rule: a detector for each segment and class, under one false-alarm budget."""

import base64
import math
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from statistics import NormalDist

from monitor.alerts import wording
from monitor.alerts.baseline import Level, Run
from monitor.alerts.change import ChangeDetector, ChangeState, Outcome, Settings, rarity
from monitor.alerts.memory import Memory, Piece, from_json, to_json
from monitor.alerts.records import WHOLE, Notice, Stretch, Subject, Window
from monitor.alerts.settings import MAX_SEASON_STEPS, ChangeConfig
from monitor.quantifiers.sample import Reading
from monitor.times import format_time
from monitor.windows.codec import decode, encode
from monitor.windows.pane import Pane, merge

Read = Callable[[Sequence[Pane]], Sequence[Reading | None]]

_CLIPPED = "The readings go below 0 or above 100%, so trust the move more than the levels."
_PAGE_LEVELS = 16
_PAGES_PER_CLASS = 2 * MAX_SEASON_STEPS // _PAGE_LEVELS
_WORTH_NAMING = 4.0  # The evidence at which a segment is named in the whole stream's alert.


@dataclass(slots=True)
class _Segment:
    rates: dict[int, ChangeState] = field(default_factory=dict)
    heard_at: int = 0
    pool: str = ""
    """Panes that are too small to read even together, merged and encoded."""
    pool_start: int = 0


class ChangeRule:
    def __init__(
        self,
        config: ChangeConfig,
        subject: Subject,
        read: Read,
        since: int | None,
        stored: Sequence[Piece],
    ) -> None:
        """Panes that start before `since` are ignored."""
        self._config, self._subject, self._read, self._since = config, subject, read, since
        self._watched = config.watched(subject.classes)
        mirrored = config.classes is None and len(subject.classes) == 2
        self._settings = Settings.of(config, subject.step, mirrored)
        self._gone_after = max(subject.gone_after, self._settings.settle)
        self._memory = Memory(_Segment, stored)
        self._detectors: dict[str, dict[int, ChangeDetector]] = {}
        self._covered: set[str] = set()
        for segment, state in self._memory.states.items():
            if state.rates:
                self._admit(segment)
        for segment, page, text in stored:
            if page:
                detector = self._detectors[segment][(page - 1) // _PAGES_PER_CLASS]
                detector.season.update(from_json(dict[int, Level], text))

    @property
    def replay_span(self) -> int:
        """How much history the rule needs in order to start warm."""
        settings = self._settings
        return 2 * (settings.warm_up + settings.settle + (self._config.season or 0))

    def advance(self, stretch: Stretch) -> list[Notice]:
        pooled = {end: self._pool(end, panes) for end, panes in stretch.panes.items()}
        readings = iter(self._read([pane for at_end in pooled.values() for _, _, pane in at_end]))
        notices: list[Notice] = []
        for end, at_end in pooled.items():
            read = [(segment, start, next(readings)) for segment, start, _ in at_end]
            for segment, _, reading in read:
                if reading is not None and segment not in self._detectors:
                    self._admit(segment)
            of_whole, of_segment = self._rarities()
            windows = stretch.windows.get(end, {})
            for segment, start, reading in read:
                notices += self._expire(segment, end - self._subject.step)
                if reading is not None:
                    limit = of_whole if segment == WHOLE else of_segment
                    notices += self._update(
                        segment, start, end, reading, limit, windows.get(segment)
                    )
            self._hear_small_panes(end, stretch.panes[end], notices)
        for segment in self._detectors:
            notices += self._expire(segment, stretch.end)
        return notices

    def changes(self) -> Iterator[Piece]:
        yield from self._memory.changes()
        if self._config.season is None:
            return
        for segment, detectors in self._detectors.items():
            for index, detector in detectors.items():
                for page in {slot // _PAGE_LEVELS for slot in detector.touched}:
                    slots = range(page * _PAGE_LEVELS, (page + 1) * _PAGE_LEVELS)
                    levels = {
                        slot: detector.season[slot] for slot in slots if slot in detector.season
                    }
                    yield segment, 1 + index * _PAGES_PER_CLASS + page, to_json(levels)
                detector.touched.clear()

    def _follows(self, segment: str) -> bool:
        """The whole stream's alert names segments, so it needs them all followed."""
        return self._config.covers(WHOLE) or self._config.covers(segment)

    def _pool(self, end: int, panes: dict[str, Pane]) -> list[tuple[str, int, Pane]]:
        """The panes, or pools of them, that are large enough to read. The whole comes last."""
        ready = []
        if self._since is not None and end - self._subject.step < self._since:
            return []
        for segment in sorted(filter(self._follows, panes), key=lambda name: (name == WHOLE, name)):
            pane, state, start = (
                panes[segment],
                self._memory.edit(segment),
                end - self._subject.step,
            )
            if state.pool:
                pane, start = merge([decode(base64.b64decode(state.pool)), pane]), state.pool_start
            if pane.events < self._subject.min_events:
                state.pool, state.pool_start = base64.b64encode(encode(pane)).decode(), start
            else:
                state.pool = ""
                ready.append((segment, start, pane))
        return ready

    def _hear_small_panes(self, end: int, panes: dict[str, Pane], notices: list[Notice]) -> None:
        """A segment whose pool is filling has not gone."""
        for segment, pane in panes.items():
            if segment in self._detectors and pane.events < self._subject.min_events:
                notices += self._expire(segment, end - self._subject.step)
                self._memory.edit(segment).heard_at = end

    def _admit(self, segment: str) -> None:
        rates = self._memory.states[segment].rates
        for index in self._watched:
            rates.setdefault(index, ChangeState(phase=(zlib.crc32(segment.encode()) + index) % 64))
        self._detectors[segment] = {
            index: ChangeDetector(self._settings, rates[index], {}) for index in self._watched
        }
        if self._config.covers(segment):
            self._covered.add(segment)

    def _rarities(self) -> tuple[float, float]:
        """For the whole stream, which gets half the budget, and for each of the segments."""
        whole = WHOLE in self._covered
        segments = len(self._covered) - whole
        half = (0.5 if whole and segments else 1.0) / len(self._watched)
        step = self._subject.step
        return rarity(self._config, step, half), rarity(self._config, step, half / max(segments, 1))

    def _update(
        self,
        segment: str,
        start: int,
        end: int,
        reading: Reading,
        limit: float,
        window: Window | None,
    ) -> Iterator[Notice]:
        self._memory.edit(segment).heard_at = end
        rates, errors, size = reading.rate.tolist(), reading.error.tolist(), float(reading.size)
        for index, detector in self._detectors[segment].items():
            earlier = detector.state.move
            outcome = detector.update(start, end, rates[index], errors[index], size, limit)
            move = detector.state.move or earlier
            if outcome is None or move is None or segment not in self._covered:
                continue
            if outcome == "fired":
                yield self._fired(segment, index, end, move.run, window)
            else:
                level = move.level.rate if move.level else move.run.after
                yield self._ended(segment, index, end, outcome, level, window)

    def _expire(self, segment: str, now: int) -> Iterator[Notice]:
        heard_at = self._memory.states[segment].heard_at
        if now < heard_at + self._gone_after:
            return
        for index, detector in self._detectors.get(segment, {}).items():
            if detector.state.move is not None:
                detector.abandon()
                self._memory.edit(segment)
                if segment in self._covered:
                    series = (segment, self._subject.classes[index])
                    yield Notice(series, heard_at + self._gone_after, False, wording.gone(heard_at))

    def _fired(self, segment: str, index: int, end: int, run: Run, window: Window | None) -> Notice:
        subject, name = self._subject, self._subject.classes[index]
        margin = NormalDist().inv_cdf((1 + subject.confidence) / 2) / math.sqrt(run.weight)
        before, after = (min(max(rate, 0.0), 1.0) for rate in (run.before, run.after))
        clipped = abs(after - before) < 0.9 * abs(run.shift)
        usual = "its usual " if self._config.season else ""
        message = wording.sentences(
            f"{wording.rate_of(name, segment)} {'rose' if run.shift > 0 else 'fell'} from "
            f"{usual}{wording.percent(run.before)} to {wording.percent(run.after)} "
            f"(by {wording.points(run.shift)} ± {wording.points(margin)} points) "
            f"since about {format_time(run.start)}.",
            _CLIPPED if clipped else "",
            wording.latest_window(subject, window, index),
            wording.most_in(self._moving_with(index, end, run)) if segment == WHOLE else "",
            wording.fit(subject, window),
        )
        details = {"before": before, "after": after, "margin": margin, "since": run.start}
        return Notice((segment, name), end, True, message, details)

    def _moving_with(self, index: int, end: int, whole: Run) -> list[str]:
        """The segments that moved the same way, by how many events that accounts for."""
        runs = {}
        for segment, detectors in self._detectors.items():
            state, heard_at = detectors[index].state, self._memory.states[segment].heard_at
            run = state.move.run if state.move else state.cusum.strongest(_WORTH_NAMING)
            current = heard_at > max(whole.start, end - self._gone_after)
            if segment != WHOLE and current and run and run.shift * whole.shift > 0:
                runs[segment] = run
        return [
            f"{segment} ({wording.percent(run.before)} to {wording.percent(run.after)})"
            for segment, run in sorted(
                runs.items(), key=lambda item: (-item[1].events_moved, item[0])
            )
        ]

    def _ended(
        self,
        segment: str,
        index: int,
        end: int,
        outcome: Outcome,
        level: float,
        window: Window | None,
    ) -> Notice:
        name = self._subject.classes[index]
        how = "is back at its earlier level"
        if outcome == "settled":
            how = f"has settled at about {wording.percent(level)}, which is now the level to watch"
        message = wording.sentences(
            f"{wording.rate_of(name, segment)} {how}.",
            wording.latest_window(self._subject, window, index),
        )
        return Notice((segment, name), end, False, message)
