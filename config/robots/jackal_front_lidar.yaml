# A Jackal-sized skid-steer base with a 270° lidar at the front. It is blind behind.
version: 1
name: jackal_front_lidar
urdf: ../../sim/urdf/jackal.urdf
drive:
  left: [front_left_wheel, rear_left_wheel]
  right: [front_right_wheel, rear_right_wheel]
  torque: 5.0
  track_scale: 1.5
limits: {linear: 2.0, angular: 4.0}
conditions:
  friction: [0.4, 1.0]
  payload: [0, 10]
  latency: [0.02, 0.1]
lidar:
  frame: front_laser
  fov: 270 deg
  beams: 1080
  rate: 40
  range_min: 0.06
  range_max: 10
  dropout: 0.02
  no_return: nan
odometry: {rate: 50}
