"""An ensemble, from its arguments to its result."""
