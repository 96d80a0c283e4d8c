"""Where events come from. A source knows only a payload, and how to answer it."""
