# A TurtleBot 4 with its RPLIDAR, its tower, and a depth camera that looks ahead.
version: 1
name: turtlebot4_depth
urdf: ../../sim/urdf/turtlebot4_depth.urdf
drive: {left: left_wheel, right: right_wheel, torque: 0.4, acceleration: 0.9}
limits: {linear: 0.306, angular: 1.9}
conditions:
  friction: [0.4, 1.0]
  payload: [0, 5]
  latency: [0.02, 0.1]
lidar: {frame: rplidar_link, beams: 720, rate: 7.7, range_min: 0.15, range_max: 12, dropout: 0.1}
cloud:
  frame: camera_optical_frame
  kind: camera
  rate: 10
  columns: 160
  rows: 120
  fov: 69 deg
  vertical_fov: 55 deg
  range_min: 0.2
  range_max: 6
  dropout: 0.02
odometry: {rate: 20}
