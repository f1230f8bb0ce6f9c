"""Language models: the protocol in `protocol`, and what implements it."""
