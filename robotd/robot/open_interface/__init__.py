"""The driver for bases that speak iRobot's Open Interface."""
