"""Barriers and their file format. Nothing here knows of ROS or of a simulator."""
