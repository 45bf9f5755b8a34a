"""The whole safety argument: stop tubes, a footprint, hazards, and one check. Start at check.py."""
