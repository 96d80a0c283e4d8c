"""Where accepted events are remembered: in memory, in SQLite or in Redis."""
