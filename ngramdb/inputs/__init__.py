"""Reading files, streams and data frames as records of text or as counts."""
