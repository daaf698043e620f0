"""What trajectories start from, are driven by and report."""
