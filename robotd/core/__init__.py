"""The step function, built from a config. It owns no clock, port or file."""
