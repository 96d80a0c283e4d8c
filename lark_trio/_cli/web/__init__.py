"""``lark-trio chat --web``. Python draws each message, and ``static`` puts it on the page."""
