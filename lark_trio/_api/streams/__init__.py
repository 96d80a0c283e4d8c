"""An answer that grows: from what its writer says, to the cards that show it."""
