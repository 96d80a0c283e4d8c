"""What a bot's code sees: routers, events, and the way from an event to its handler."""
