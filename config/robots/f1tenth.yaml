# An F1TENTH racing car on a closed track, with a 270° lidar. It is blind behind.
version: 1
name: f1tenth
urdf: ../../sim/urdf/f1tenth.urdf
drive:
  kind: car
  left: [front_left_wheel, rear_left_wheel]
  right: [front_right_wheel, rear_right_wheel]
  steering: {joints: [left_steering, right_steering]}
  torque: 0.6
  acceleration: 9.5
limits: {linear: 7.0, reverse: 2.0, angular: 3.2}
conditions:
  friction: [0.7, 1.05]
  payload: [0, 0.5]
  latency: [0.01, 0.04]
lidar: {frame: laser, fov: 270 deg, beams: 1080, rate: 40, range_min: 0.06, range_max: 30}
odometry: {rate: 50}
shield: {period: 0.025, people: false}
