"""From bytes to records: encodings, compression, tables, JSON and Parquet."""
