"""Trio in a thread of its own, and the ways between it and asyncio or blocking code."""
