# A TurtleBot 4 under its own bring-up. It needs irobot_create_msgs. See also config/create3.yaml.
# The keys down to `conditions` must stay those of turtlebot4, whose barrier it uses.
version: 1
name: turtlebot4
urdf: ../../../sim/urdf/turtlebot4.urdf
drive: {left: left_wheel, right: right_wheel, torque: 0.4, acceleration: 0.9}
limits: {linear: 0.306, angular: 1.9}
conditions:
  friction: [0.4, 1.0]
  payload: [0, 5]
  latency: [0.02, 0.1]
lidar: {frame: rplidar_link, beams: 720, rate: 7.7, range_min: 0.15, range_max: 12, dropout: 0.1}
odometry: {rate: 20}
damage:
  topic: hazard_detection
  type: irobot_create_msgs/msg/HazardDetectionVector
  field: detections.type
  values: [1, 2, 3, 4]  # bump, cliff, stall, wheel drop; not the backup limit or mere proximity
