"""From a name or a file to checked splits of questions."""
