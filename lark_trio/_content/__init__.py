"""Message content, received and sent, with no I/O."""
