"""From an event to its handler: routers, filters and middleware."""
