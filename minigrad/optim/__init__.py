"""Optimizers, which turn gradients into updates, and schedules for their learning rates."""

from . import lr_scheduler
from .algorithms import SGD, Adam, AdamW, RMSprop
from .optimizer import Optimizer
