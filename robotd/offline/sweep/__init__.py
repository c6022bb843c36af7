"""Sweeps: a grid of config values, run as jobs and ranked against true returns."""
