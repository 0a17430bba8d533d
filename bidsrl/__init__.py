"""Model-based fMRI: learning models, brain maps and symptom regressions."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bidsrl.core.problems import InputError
    from bidsrl.fitting.fit import fit
    from bidsrl.fitting.selection import select_models
    from bidsrl.inference.from_images import second_level
    from bidsrl.models.evaluate import evaluate
    from bidsrl.models.model import Model, Parameter, Range
    from bidsrl.pipeline.parameter_terms import regress_parameters
    from bidsrl.regions.summaries import eigenvariate
    from bidsrl.regression.comparison import compare_regressions
    from bidsrl.regression.correlation import correlate
    from bidsrl.regression.imputation import regress_imputed
    from bidsrl.regression.linear import regress
    from bidsrl.regression.mediation import mediate

__version__ = "0.2.0"
__all__ = [
    "InputError",
    "Model",
    "Parameter",
    "Range",
    "compare_regressions",
    "correlate",
    "eigenvariate",
    "evaluate",
    "fit",
    "mediate",
    "regress",
    "regress_imputed",
    "regress_parameters",
    "second_level",
    "select_models",
]

# Each is imported on first use, because JAX and numba take seconds to load.
_HOMES = {
    "InputError": "core.problems",
    "Model": "models.model",
    "Parameter": "models.model",
    "Range": "models.model",
    "compare_regressions": "regression.comparison",
    "correlate": "regression.correlation",
    "eigenvariate": "regions.summaries",
    "evaluate": "models.evaluate",
    "fit": "fitting.fit",
    "mediate": "regression.mediation",
    "regress_imputed": "regression.imputation",
    "regress_parameters": "pipeline.parameter_terms",
    "regress": "regression.linear",
    "second_level": "inference.from_images",
    "select_models": "fitting.selection",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'bidsrl' has no attribute {name!r}")
    return getattr(import_module(f"bidsrl.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
