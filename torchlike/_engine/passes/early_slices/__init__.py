"""A slice, such as a classifier's first token, is taken before the row-wise work that leads up to it.

A row is what lies along an array's last axis.

| module | job |
|---|---|
| `rewrite` | the pass: remembers each structure's new steps, and defers whole arrays that are held |
| `matching` | finds the steps that a slice or its gradient can move through |
| `narrowing` | makes those steps again, for the few rows |
| `rows` | which rows a view takes, which operands a kernel takes by rows, and the kernels that move rows |
"""
