"""Experiments on the wire: their service, frames and replies."""
