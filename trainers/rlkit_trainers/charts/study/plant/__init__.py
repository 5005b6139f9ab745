"""The whole method on a real process, simulated by resampling its reference."""
