"""Tables of values over time, read as people and their programs save them."""
