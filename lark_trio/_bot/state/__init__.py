"""What a bot remembers, and its timers."""
