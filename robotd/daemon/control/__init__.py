"""The control socket's two ends, and stopping the robot when nobody answers there."""
