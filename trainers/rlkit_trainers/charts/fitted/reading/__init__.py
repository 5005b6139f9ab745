"""From rows as people give them to the variables of a process, and the labels of its faults."""
