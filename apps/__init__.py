"""``make apps``: real open-source bots, unedited, on lark-trio and the embedded platform."""
