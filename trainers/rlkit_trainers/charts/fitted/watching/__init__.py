"""Following rows with a fitted chart: from alarms to incidents, and their score."""
