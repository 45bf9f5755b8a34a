"""Thin rclpy adapters: the only modules that import ROS."""

from crl_shield.support.errors import require
from crl_shield.support.scratch import find_room_for_ros_logs

require("ros", "rclpy")
find_room_for_ros_logs()
