"""The long connection: discovery, one socket at a time, and the retry loop."""
