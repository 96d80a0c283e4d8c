"""From a payload's arrival to its end. Read `events.py` first."""
