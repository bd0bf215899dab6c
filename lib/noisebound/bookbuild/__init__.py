"""The book's tooling: notebooks, exercises, the front page and Sphinx."""
