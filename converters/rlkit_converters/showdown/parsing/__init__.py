"""From a file to a record of one battle: its header, teams, events and logged choices."""
