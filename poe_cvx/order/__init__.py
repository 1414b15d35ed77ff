"""The comparison graph: the paper's cleaning steps, the diameter bound Delta_C, and the audit."""

from poe_cvx.order.cleaning import (
    ACYCLIC_TRIAL_COUNT,
    PartialOrder,
    build_canonical_order,
    build_partial_order,
    compute_diameter_bound,
    recover_order,
)

__all__ = [
    "ACYCLIC_TRIAL_COUNT",
    "PartialOrder",
    "build_canonical_order",
    "build_partial_order",
    "compute_diameter_bound",
    "recover_order",
]
