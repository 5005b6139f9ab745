"""Teachers: policies that learn by playing an environment."""
