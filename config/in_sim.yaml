# Added to each node's file in simulation, where nothing learned may carry over to a real robot.
/**:
  ros__parameters:
    use_sim_time: true
    persist: false
    discovery_time: 1.0  # no emergency stop button has to be found
