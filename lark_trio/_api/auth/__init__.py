"""How the app proves who it is, and the tokens that it gets for that."""
