# A Jackal-sized skid-steer base with one 360° lidar at its centre.
version: 1
name: jackal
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
lidar: {frame: laser, beams: 720, rate: 15, range_min: 0.05, range_max: 20}
odometry: {rate: 50}
