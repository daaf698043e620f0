"""Closed-loop experiments: their steps, decisions and logs."""
