"""Profiles of bases, which the drivers and the emulator both read."""

OPEN_INTERFACE, LINES = "open-interface", "lines"
# In the order of their Open Interface codes. Here, so that stopping the wheels loads no profile.
BAUD_RATES = (300, 600, 1200, 2400, 4800, 9600, 14400, 19200, 28800, 38400, 57600, 115200)
