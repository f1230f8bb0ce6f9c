"""The one path for work on each record: read, batch, apply a function, then yield or write."""
