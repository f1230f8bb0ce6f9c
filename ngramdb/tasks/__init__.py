"""The jobs behind the public methods."""
