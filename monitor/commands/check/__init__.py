"""`prevmon check`: try all that a run needs, changing nothing, and say what to expect."""

from monitor.commands.check.run import check_configuration

__all__ = ["check_configuration"]
