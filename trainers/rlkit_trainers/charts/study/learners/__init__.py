"""The learners that need no torch. Each turns a log into a rule."""
