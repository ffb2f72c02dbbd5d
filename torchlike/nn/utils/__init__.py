"""Helpers for modules and their gradients."""

from . import rnn
from .clip_grad import *
