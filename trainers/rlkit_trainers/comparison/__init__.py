"""Several runs side by side: grouped over seeds, as a table and as a picture."""
