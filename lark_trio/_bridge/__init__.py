"""User code on an asyncio loop, the engine on Trio in a thread of its own."""
