"""The robot's serial ports and the guard on them. Nothing here knows a protocol."""
