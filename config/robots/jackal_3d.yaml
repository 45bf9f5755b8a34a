# A Jackal-sized skid-steer base with a level 16-beam lidar, and no planar one.
version: 1
name: jackal_3d
urdf: ../../sim/urdf/jackal_3d.urdf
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
cloud: {frame: lidar_3d, rate: 10, rows: 16, columns: 900, vertical_fov: 30 deg, range_min: 0.1}
odometry: {rate: 50}
