"""Reading, writing and auditing bags. Nothing here needs ROS."""
