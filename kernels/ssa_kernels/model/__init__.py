"""Expressions and the reaction network, with what can be said of them before any simulation."""
