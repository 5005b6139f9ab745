"""What knows nothing of episodes: files, text, processes, plug-ins and a little arithmetic."""
