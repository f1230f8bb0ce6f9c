"""The one path for per-record work: read, batch, apply a function, then yield or write."""
