"""P-DQN: deep Q-learning with a discrete choice and continuous parameters (arXiv 1810.06394)."""
