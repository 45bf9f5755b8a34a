# sim_node
/**:
  ros__parameters:
    robot: jackal
    world: crowd
    seed: 0
