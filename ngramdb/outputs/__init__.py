"""Writing records back out, whole, with one more column. `registry` lists the formats."""
