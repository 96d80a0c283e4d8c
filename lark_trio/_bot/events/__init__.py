"""The events that handlers get."""
