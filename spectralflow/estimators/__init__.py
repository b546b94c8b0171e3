"""scikit-learn estimators that train a mean-field network with `solve`."""

try:
    from sklearn.utils.validation import validate_data  # noqa: F401 (new in 1.6)
except ImportError as error:
    raise ImportError(
        "spectralflow.estimators needs scikit-learn 1.6 or newer; install the sklearn extra: "
        'pip install "spectralflow[sklearn]"'
    ) from error

from .models import MeanFieldClassifier, MeanFieldRegressor

__all__ = ["MeanFieldClassifier", "MeanFieldRegressor"]
