"""The search and recommendation site, and its JSON API. It requires the `web` extra."""
