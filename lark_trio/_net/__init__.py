"""Sockets, TLS, proxies and HTTP. Nothing here knows the platform."""
