# A Clearpath Jackal with a front lidar, under Clearpath's own bring-up. Give `namespace:=`.
# `cmd_vel` is the lowest input of the robot's twist_mux, so its joystick is not filtered.
# The keys down to `conditions` must stay those of jackal_front_lidar, whose barrier it uses.
version: 1
name: jackal_front_lidar
urdf: ../../../sim/urdf/jackal.urdf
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
  topic: sensors/lidar2d_0/scan
  frame: lidar2d_0_laser
  mount: {x: 0.12}  # TF overrides it
  fov: 270 deg
  beams: 1080
  rate: 40
  range_min: 0.06
  range_max: 10
  dropout: 0.02
  no_return: nan
odometry: {rate: 50}
topics: {odom: platform/odom}
damage: []  # it has no bumper
