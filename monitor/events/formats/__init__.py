"""From bytes to records, in the same way for event files, references and audit files.

`streams` decompresses, `detection` tells the format, and `reading` cuts a stream into chunks of
whole records. The `*_records` modules parse a chunk into columns. `tables` does all of this for
a small file at once. None of it needs a path.
"""
