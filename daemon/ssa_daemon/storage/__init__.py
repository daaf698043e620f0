"""The database in the state directory, and what all SQLite files of the daemon share."""
