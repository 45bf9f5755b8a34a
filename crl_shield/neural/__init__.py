"""Small networks and Gymnasium's spaces as vectors, for P-DQN and the neural barrier."""
