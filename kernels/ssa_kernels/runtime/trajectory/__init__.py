"""One trajectory: its state, its course through time, and how it can fail."""
