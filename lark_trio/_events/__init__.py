"""Events as handlers see them."""
