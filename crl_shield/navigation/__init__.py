"""Routes within budgets: a robot's map and its odometry as a constrained MDP. No ROS."""
