"""Long runs in the simulator: learning a barrier, certifying it, and the search for failures."""
