"""Differentiation: backward and forward mode, ops of your own, and checks of their derivatives."""

from ..core.missing import lazy_names as _lazy_names
from ..core.modes import enable_grad, no_grad, set_grad_enabled
from . import functional
from .function import Function, Variable
from .gradients import backward, grad
from .numerical import GradcheckError, gradcheck, gradgradcheck

__getattr__, __dir__ = _lazy_names(globals(), dict.fromkeys(("detect_anomaly", "set_detect_anomaly"), "viz.anomaly"))
