"""The mathematics of the thesis, as functions of a loss, a transition matrix or a distribution."""

from noisebound.theory.accuracy import *  # noqa: F403
from noisebound.theory.chains import *  # noqa: F403
from noisebound.theory.confidence import *  # noqa: F403
from noisebound.theory.consistency import *  # noqa: F403
from noisebound.theory.corrections import *  # noqa: F403
from noisebound.theory.preservation import *  # noqa: F403
from noisebound.theory.tolerant import *  # noqa: F403
