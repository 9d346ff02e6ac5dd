"""The file source: finding files, knowing them again after rotation, and keeping positions.

A position belongs to a file's content, not to its name. It is stored under the content's
fingerprint, a digest of its first bytes, and holds checksums of what has been read.
"""
