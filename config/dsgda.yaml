# dsgda_node. Every parameter is described in docs/planner.md.
/**:
  ros__parameters:
    robot: jackal
