"""What every other package stands on: errors, settings, status, counters and small helpers."""
