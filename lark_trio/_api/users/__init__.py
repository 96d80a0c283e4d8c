"""Acting as a user: getting their grant, keeping it, and calling with it."""
