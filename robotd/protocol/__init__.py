"""Bytes to and from values. Imports no numpy, so that stopping the wheels starts fast."""
