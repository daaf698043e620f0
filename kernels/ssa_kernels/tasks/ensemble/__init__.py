"""Many trajectories from given values, sampled at given times, and their exact summaries."""
