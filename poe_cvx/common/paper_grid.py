"""The ranges of beta and gamma that the paper sweeps (section 4.2.2). It does not list the values within them."""

PAPER_BETAS = 100.0, 1000.0, 10000.0
PAPER_GAMMAS = 100.0, 300.0, 1000.0


def describe_weights_outside_paper_grid(beta: float, gamma: float) -> str | None:
    """Return a sentence that names each weight outside the paper's range, or None if there is none."""
    clauses = [
        f"{name} {value:,.5g} is outside [{min(grid):g}, {max(grid):g}]"
        for name, value, grid in [("beta", beta, PAPER_BETAS), ("gamma", gamma, PAPER_GAMMAS)]
        if not min(grid) <= value <= max(grid)
    ]
    return f"The paper swept other weights: {', and '.join(clauses)}." if clauses else None
