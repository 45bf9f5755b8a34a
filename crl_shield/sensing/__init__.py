"""From readings to hazards: clocks, motion, beams, surfaces and free space."""
