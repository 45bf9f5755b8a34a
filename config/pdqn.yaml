# pdqn_node. Every parameter is described in docs/pdqn.md.
/**:
  ros__parameters:
    robot: jackal
