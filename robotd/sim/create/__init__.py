"""An emulated Create: its firmware, its serial line, and the ways in which they fail."""
