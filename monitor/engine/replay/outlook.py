"""What a replay says before it changes anything, and when it refuses."""

from dataclasses import dataclass

from monitor.config.monitor import MonitorConfig
from monitor.engine.replay.comparison import Comparison, records_before
from monitor.engine.replay.counting import StoredMonitor
from monitor.times import format_duration, format_time


@dataclass(frozen=True, slots=True)
class Outlook:
    config: MonitorConfig
    stored: StoredMonitor
    comparison: Comparison

    @property
    def keeps_history(self) -> bool:
        pruned = self.stored.state.earliest_event is not None
        keeps_pruned = pruned and not self.comparison.census.forgets_pruned
        return keeps_pruned or bool(records_before(self.stored.records, self._cut))

    @property
    def freezes_history(self) -> bool:
        """Whether the kept panes have another step, so that no window can be made from them."""
        return self.keeps_history and self.stored.state.step != self.config.window.step

    @property
    def pruned_before(self) -> int | None:
        """After the replay, no window can be made that starts before this time."""
        return self._cut if self.freezes_history else self.stored.state.pruned_before

    @property
    def stored_events(self) -> int:
        """From the cut on."""
        return sum(self.stored.records.values()) - records_before(self.stored.records, self._cut)

    @property
    def replayed_events(self) -> int:
        """From the cut on."""
        replayed = self.comparison.census.replayed
        return sum(replayed.values()) - records_before(replayed, self._cut)

    @property
    def _cut(self) -> int | None:
        return self.comparison.cut

    def summary(self) -> str:
        census = self.comparison.census
        span = "in all" if self._cut is None else f"from {format_time(self._cut)} on"
        text = (
            f"{span}, {self.stored_events:,} events are stored, and the replay has "
            f"{self.replayed_events:,}"
        )
        if census.repeats:
            text += f", without {census.repeats:,} repeats"
        if self.comparison.rewritten:  # What was read before cannot be told from the rest.
            return text
        if unread := sum(census.unread.values()) - records_before(census.unread, self._cut):
            text += f" ({unread:,} not read before)"
        if census.refused_before or census.refused_now:
            text += f". Records refused: {census.refused_before:,} then, {census.refused_now:,} now"
        return text

    @property
    def late_events(self) -> int:
        """Those from before the cut that no run has read yet."""
        return sum(self.comparison.census.unread[start] for start in self.comparison.late)

    def limits(self) -> list[str]:
        """What it cannot recover."""
        census, cut, lines = self.comparison.census, self._cut, []
        if census.missing[0] and not self.comparison.rewritten:
            lines.append(f"the sources no longer hold {census.missing[0]:,} records that were read")
        if self.comparison.rewritten:
            lines.append(
                "a source was rewritten: it gives events as new that were counted. They count once"
            )
        if cut is None:
            return lines
        time = format_time(cut)
        if self.keeps_history:
            kept = census.stored_events - self.stored_events
            lines.append(
                f"the history before {time}, of {kept:,} events, is not replayed and stays as it is"
            )
        lines += self._of_pruned_history()
        if self.late_events:
            lines.append(f"{self.late_events:,} events from before {time} are new, and are added")
        pruned = self.stored.state.earliest_event
        starts = (t for t in census.replayed if t < cut and (pruned is None or t >= pruned))
        if unused := sum(max(census.gain(start), 0) for start in starts):
            lines.append(
                f"{unused:,} more events that the sources hold are older than {time}, and stay "
                "uncounted"
            )
        if self.freezes_history:
            lines.append(
                f"the kept panes are {format_duration(self.stored.state.step)} long, so their "
                "windows can no longer be amended or recomputed, and an event from before "
                f"{time} will be refused as too late. The first new window ends at "
                f"{format_time(cut + self.config.window.size)}"
            )
        if census.doubled(cut) > 0:
            lines.append(
                f"up to {census.doubled(cut):,} events from before {time} seem to have a later "
                "time now, and would count twice"
            )
        return lines

    def _of_pruned_history(self) -> list[str]:
        census, earliest = self.comparison.census, self.stored.state.earliest_event
        if earliest is None:
            return []
        if census.forgets_pruned:
            return ["windows whose panes were pruned are made anew, without their labels by id"]
        if census.replayed and census.holds_all_before(self.stored.aligned(earliest) or 0):
            first = format_time(min(census.replayed))
            return [f"the sources still hold what was pruned: --since {first} replays that too"]
        return [f"no history before {format_time(earliest)} can be replayed, since it was pruned"]

    def loss(self) -> str | None:
        if not (thinner := self.comparison.thinner):
            return None
        census = self.comparison.census
        cause = "The sources no longer hold them, or they are refused now or have other times"
        if not census.missing[0]:
            cause = (
                "The sources still hold them, so they are refused now, skipped or at other times"
            )
        if census.repeats:
            cause += (
                ", or they have the ids of earlier events. A replay drops those however long "
                "after they came: if ids are used again, replay without deduplicate_for"
            )
        elif any(source.id_horizon for source in self.config.sources if source.has_positions):
            cause += ", or they had counted twice"
        return (
            f"the replay lacks {sum(thinner.values()):,} events in {len(thinner):,} panes from "
            f"{format_time(min(thinner))} to {format_time(max(thinner) + census.step)}. {cause}"
        )

    def refusal(self, allow_loss: bool) -> str | None:
        census, cut = self.comparison.census, self._cut
        if not self.replayed_events:
            span = "" if cut is None else f" from {format_time(cut)} on"
            hint = ". `prevmon check` shows why records are refused" if census.refused_now else ""
            return f"the sources give no event{span}, so there is nothing to replay{hint}"
        if self.keeps_history and self.stored.classes != self.config.classes:
            return (
                f"the history that would be kept is for the classes {list(self.stored.classes)}. "
                "Restore that list, or give the monitor a new name"
            )
        earliest = self.stored.aligned(self.stored.state.earliest_event)
        if cut is not None and cut != earliest and census.doubled(cut) > 0:
            return "events would count twice. Pass an earlier --since, or none"
        if allow_loss or not (thinner := self.comparison.thinner):
            return None
        after, way_out = max(thinner) + census.step, ""
        if max(census.replayed) >= after and census.doubled(after) <= 0:
            way_out = f"--since {format_time(after)} to keep the history before that, or "
        return (
            f"the replay would lose {sum(thinner.values()):,} events. Pass {way_out}"
            "--allow-loss to replace the history all the same"
        )
