# A ROSbot XL on mecanum wheels, with the limits of its maker's controller file.
version: 1
name: rosbot_xl
urdf: ../../sim/urdf/rosbot_xl.urdf
drive:
  kind: mecanum
  left: [front_left_wheel, rear_left_wheel]
  right: [front_right_wheel, rear_right_wheel]
  torque: 1.0
  acceleration: 1.0
  angular_acceleration: 4.0
limits: {linear: 0.8, lateral: 0.8, angular: 3.14}
conditions:
  friction: [0.4, 1.0]
  payload: [0, 5]
  latency: [0.02, 0.1]
lidar: {frame: laser, beams: 720, rate: 10, range_min: 0.15, range_max: 12}
odometry: {rate: 25}
