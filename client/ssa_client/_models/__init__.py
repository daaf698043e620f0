"""A model's file, and the handle on it once a daemon or a fleet has it."""
