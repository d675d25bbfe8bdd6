"""From answers to tables, comparisons, pictures and the report."""
