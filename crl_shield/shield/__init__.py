"""What runs on the robot. It imports no ROS, PyBullet or torch, and reads no clock."""
