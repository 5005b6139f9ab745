"""The teachers that stable-baselines3 gives the networks and the losses for."""
