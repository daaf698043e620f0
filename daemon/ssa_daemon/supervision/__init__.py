"""What is noted of every call: whether any is open, and which were at a crash."""
