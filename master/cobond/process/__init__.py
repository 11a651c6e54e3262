"""Running work in another process, so that a crash or a hang loses nothing."""
