"""Where a client keeps its events and its values. Read `contract` first."""
