"""Kinds of wheeled base: which velocities there are, and which stop tubes belong to them."""
