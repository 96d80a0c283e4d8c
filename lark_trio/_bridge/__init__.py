"""The engine on Trio in a thread of its own, and the ways between it and an asyncio loop."""
