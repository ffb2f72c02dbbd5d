from . import constraints
