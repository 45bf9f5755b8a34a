"""Thin rclpy adapters: the only modules that import ROS."""

from crl_shield.support.errors import require

require("ros", "rclpy")
