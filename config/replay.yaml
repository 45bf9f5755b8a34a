# replay_node. Every parameter is described in docs/bags.md.
/**:
  ros__parameters:
    robot: jackal
