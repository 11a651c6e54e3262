"""Physical components written as equations, and their export as FMUs."""
