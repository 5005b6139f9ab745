"""What is built on the hints of a grid that has an agent."""
