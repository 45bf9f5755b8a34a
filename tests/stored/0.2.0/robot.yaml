# A TurtleBot3 Burger with its LDS-01. Its base has no command timeout: see docs/deployment.md.
version: 1
name: turtlebot3_burger
urdf: ../../../sim/urdf/turtlebot3_burger.urdf
drive: {left: left_wheel, right: right_wheel, torque: 0.06}
limits: {linear: 0.22, angular: 2.84}
conditions:
  friction: [0.4, 1.0]
  payload: [0, 0.5]
  latency: [0.02, 0.1]
lidar:
  frame: base_scan
  beams: 360
  rate: 5
  range_min: 0.12
  range_max: 3.5
  dropout: 0.3
  no_return: zero
odometry: {rate: 20, clock_offset: 0.0}
topics: {footprint: local_costmap/published_footprint}
