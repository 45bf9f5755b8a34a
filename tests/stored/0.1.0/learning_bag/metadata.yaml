rosbag2_bagfile_information:
  version: 8
  storage_identifier: mcap
  duration:
    nanoseconds: 1950000000
  starting_time:
    nanoseconds_since_epoch: 9250000000
  message_count: 40
  topics_with_message_count:
  - topic_metadata:
      name: /shield_node/journal
      type: std_msgs/msg/UInt8MultiArray
      serialization_format: cdr
      offered_qos_profiles: "- history: 3\n  depth: 0\n  reliability: 1\n  durability:\
        \ 2\n  deadline:\n    sec: 9223372036\n    nsec: 854775807\n  lifespan:\n\
        \    sec: 9223372036\n    nsec: 854775807\n  liveliness_lease_duration:\n\
        \    sec: 9223372036\n    nsec: 854775807\n  liveliness: 1\n  avoid_ros_namespace_conventions:\
        \ false\n"
      type_description_hash: ''
    message_count: 40
  compression_format: ''
  compression_mode: ''
  relative_file_paths:
  - learning_bag_0.mcap
  files:
  - path: learning_bag_0.mcap
    duration:
      nanoseconds: 1950000000
    starting_time:
      nanoseconds_since_epoch: 9250000000
    message_count: 40
  custom_data: {}
  ros_distro: ''
