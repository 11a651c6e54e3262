"""Result files and the report."""
