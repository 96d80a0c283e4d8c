"""The wiring: a client's parts, and one `serve` of them."""
