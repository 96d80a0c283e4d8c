"""Webhooks: requests from any ASGI server, checked and handed to the engine."""
