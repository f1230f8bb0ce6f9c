"""The readers of input files, with one module for each format. `registry` lists them."""
