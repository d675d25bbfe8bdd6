"""From a passage's characters to the words that a reader gets."""
