"""Constrained MDPs, by dissipative gradient descent-ascent (arXiv 2212.01505).

Maximise V⁰ subject to Vⁱ ≥ hᵢ, where Vⁱ = (1 − γ) E Σₜ γᵗ rⁱ(Sₜ, Aₜ) and S₀ ~ q.
"""

from crl_shield.support.errors import require

require("plan", "scipy")
