"""What all converters share: containers give values, layouts say what they mean, and one cutter cuts."""
