"""The robot: named devices, their drivers, and the safety layer in front of them."""
