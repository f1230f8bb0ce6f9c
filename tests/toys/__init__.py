"""Small extensions that the product doesn't have, each of which needs one line to register."""
