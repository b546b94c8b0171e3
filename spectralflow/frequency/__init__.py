"""The frequency principle: are low frequencies learned before high ones?"""

from .filters import filtering
from .fourier import spectrum
from .observations import linearised
from .report import FrequencyErrors

__all__ = ["FrequencyErrors", "filtering", "linearised", "spectrum"]
