"""What all converters share, in the order of the data's path:

- `containers` yield a file's arrays, rows or nested values, lazily, and know nothing of episodes.
- `nesting` finds the logs among nested values.
- `layouts` say what a log's rows mean, on the `evidence` of its values, whatever container it came in.
- `cutting` finds the `ends` of episodes, and `records` makes an episode of the rows between two.
"""
