"""HTTP server components shared by the search site and the survey. They require the `web` extra."""
