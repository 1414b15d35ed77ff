"""The survey server that collects answers. `plan.Plan` configures it, and `app.create_app` serves it."""
