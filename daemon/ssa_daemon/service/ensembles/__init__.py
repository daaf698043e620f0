"""Ensembles on the wire: their requests, replies and partial summaries."""
