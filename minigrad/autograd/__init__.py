"""Differentiation: backward and forward mode, ops of your own, and checks of their derivatives."""

from ..core.modes import enable_grad, no_grad, set_grad_enabled
from .function import Function
from .gradients import backward, grad
