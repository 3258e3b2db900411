"""How much of a neural network's representation do human concepts cover, and why did it decide so?

``ccgpu.torch`` and ``ccgpu.dask`` need those libraries, and are imported separately.
"""

from ._analysis import analyze
from ._explainer import Explainer, concept_scores
from ._moments import Moments
from ._native import VERSION as __version__
from ._probes import ConceptProbes
from ._results import Answer, Report

__all__ = ["Answer", "ConceptProbes", "Explainer", "Moments", "Report", "__version__", "analyze", "concept_scores"]
