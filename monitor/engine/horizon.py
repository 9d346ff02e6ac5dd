"""How far a monitor's history goes. The front decides which of its windows are final."""

import sqlalchemy as sa

from monitor.clock import read_clock
from monitor.engine.pending_front import clock_limit
from monitor.store import fronts
from monitor.store.monitors import MonitorState
from monitor.times import Clock
from monitor.windows.due import pane_end


def newest_window_end(reader: sa.Connection, state: MonitorState, clock: Clock) -> int | None:
    """The end of the newest pane that has begun, by the clock or by the front.

    So which windows have rows does not depend on how the events came, as the front does.
    """
    if state.newest_event is None:
        return None
    end = pane_end(state.newest_event, state.step)
    begun = max(clock_limit(read_clock(clock)), state.front or 0)
    if end - state.step <= begun:
        return end
    start = fronts.newest_pane(reader, state.id, begun)
    return None if start is None else start + state.step
