"""From a whole payload to a finished handler and its ack."""
