# For a TurtleBot 4's base: merge this into "Application ROS 2 Parameters File" on the Create 3's
# web page. Reflexes override cmd_vel, so the shield cannot check where they drive.
motion_control:
  ros__parameters:
    safety_override: none  # `full` would raise the top speed beyond the barrier's
    reflexes_enabled: true
    reflexes:
      REFLEX_BUMP: false
      REFLEX_PANIC: false
      REFLEX_STUCK: false
      # These stay on, because the shield sees no drops.
      REFLEX_CLIFF: true
      REFLEX_WHEEL_DROP: true
