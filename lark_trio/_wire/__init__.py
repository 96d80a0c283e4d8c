"""The protocol with no I/O: time and randomness are arguments."""
