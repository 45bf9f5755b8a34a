# sim_node
/**:
  ros__parameters:
    robot: jackal
    world: room
    seed: 0
