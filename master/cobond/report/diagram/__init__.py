"""The diagram of a system: a tree of boxes that fold, and the lines between them."""
