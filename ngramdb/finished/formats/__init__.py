"""The file formats of finished models. Each has one module, which both reads and writes it."""
