"""The positions with which a monitor's sources are read again, and those that it has afterwards."""

from collections.abc import Mapping
from dataclasses import replace

from monitor.sources.file.position import MARKER_PREFIX, PositionLedger, encode, fingerprint_of


def positions_to_reread(stored: Mapping[str, str]) -> dict[str, str]:
    """Only the markers of file sources, which say which rotated files are theirs."""
    return {key: text for key, text in stored.items() if key.startswith(MARKER_PREFIX)}


def positions_not_reread(
    earlier: Mapping[str, str], reread: Mapping[str, str], now: int
) -> dict[str, str]:
    """The earlier positions of what was not met again, under keys that are free.

    They keep a restored file, or a source that is configured again, from being counted twice.
    """
    old, new = PositionLedger(lambda: earlier), PositionLedger(lambda: reread)
    met = {(fingerprint_of(key), position.inode) for key, position in new.positions.items()}
    fingerprints = {fingerprint for fingerprint, _ in met}
    kept = {key: earlier[key] for key in earlier.keys() - old.positions.keys() - reread.keys()}
    for key, position in sorted(old.positions.items()):
        fingerprint = fingerprint_of(key)
        if position.gone_since is None:
            if (fingerprint, position.inode) in met:
                continue
            if fingerprint in fingerprints:  # It may be a copy of what was read: do not follow it.
                position = replace(position, gone_since=now)
        new.put(free := new.new_key(fingerprint), position)
        kept[free] = encode(position)
    return kept
