"""Finding a daemon, proving oneself to it, and calling it across its restarts."""
