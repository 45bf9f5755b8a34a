# driver_node
/**:
  ros__parameters:
    use_sim_time: true
    robot: jackal
    driver: flat_out
    seed: 0
