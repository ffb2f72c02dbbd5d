"""Running a kernel with no compile: its jaxpr, as a Python function of NumPy calls.

| module | job |
|---|---|
| `scripts` | finds a kernel's function, and what a run of it costs |
| `translation` | writes a jaxpr as Python source, with its sizes as arguments |
| `rules` | the table of what each primitive is in NumPy |
| `pointwise`, `reductions`, `moves`, `indexing`, `ordering`, `control`, ... | its entries, by family |

A rule is a function whose parameters are named after those of its primitive. It may also take `inputs` and `outputs`,
which have shapes and dtypes. It is called once for each size, and returns a function of arrays that writes to none.
"""
