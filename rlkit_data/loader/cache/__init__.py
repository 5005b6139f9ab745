"""Segments decoded in `blocks`, made smaller (`narrowing`) and kept on disk (`entries`).

`pools` hold them as one `column` for each field, from which `rows` are gathered.
"""
