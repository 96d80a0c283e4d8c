"""What a run has done, so that the next run of its event does not do it again."""
