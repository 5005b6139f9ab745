"""The pictures of charts and of studies, as PNG files."""
