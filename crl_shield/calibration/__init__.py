"""Finding out how a robot stops, and keeping what has been learned."""
