"""The live loop, its ports, its guard and its place under systemd."""
