"""The emulator: a 2-D world behind the real byte protocols."""
