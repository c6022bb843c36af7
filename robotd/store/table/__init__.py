"""Reads tables of readings, such as CSV logs and ROS bags, as people really save them."""
