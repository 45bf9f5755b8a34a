"""What describes a robot: its profile, its URDF and its messages."""
