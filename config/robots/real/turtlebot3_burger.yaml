# A TurtleBot3 Burger under its own bring-up, with an LDS-02 or the older LDS-01.
# The keys down to `conditions` must stay those of turtlebot3_burger, whose barrier it uses.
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
  range_min: 0.16  # the LDS-02's driver says 0
  range_max: 8
  dropout: 0.3
  no_return: nan
odometry: {rate: 20}
# With the optional bumpers:
# damage: {topic: sensor_state, type: turtlebot3_msgs/msg/SensorState, field: bumper}
damage: []
