# shield_node. Every parameter is described in docs/nodes.md.
/**:
  ros__parameters:
    robot: jackal
    stamped_in: true
    stamped_out: true
