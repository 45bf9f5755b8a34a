"""Reinforcement learning with almost-sure constraints, on finite problems."""
