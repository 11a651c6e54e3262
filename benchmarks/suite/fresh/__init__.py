"""Problems of other kinds, which were written without running the master on them."""
