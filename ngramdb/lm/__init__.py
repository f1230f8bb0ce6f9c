"""Language models: the protocol, its three implementations, and the handles that lend them."""
