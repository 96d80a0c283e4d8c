"""From a payload's arrival to its end. Read `run.Engine.run_event` first."""
