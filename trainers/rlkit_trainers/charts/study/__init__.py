"""The simulation study: calibrate, log, train and evaluate."""
