# A TurtleBot 4 with its RPLIDAR, which is mounted turned by 90°.
version: 1
name: turtlebot4
urdf: ../../sim/urdf/turtlebot4.urdf
drive: {left: left_wheel, right: right_wheel, torque: 0.4, acceleration: 0.9}
limits: {linear: 0.306, angular: 1.9}
conditions:
  friction: [0.4, 1.0]
  payload: [0, 5]
  latency: [0.02, 0.1]
lidar: {frame: rplidar_link, beams: 720, rate: 7.7, range_min: 0.15, range_max: 12, dropout: 0.1}
odometry: {rate: 20}
