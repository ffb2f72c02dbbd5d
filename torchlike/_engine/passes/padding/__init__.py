"""Running graphs whose sizes keep changing on a few programs, each compiled for padded sizes.

| module | job |
|---|---|
| `history` | decides which graphs are padded, and to which sizes |
| `formulas` | finds the few variables that explain every size of a graph |
| `crowds` | finds room for many sizes that change side by side |
| `symbols` | symbolic sizes, and the guards that comparing them leaves |
| `kernels` | makes a kernel again for padded arrays |
| `cover` | rewrites a graph for padded sizes |
| `arrays`, `rules`, `index_rules`, `order_rules` | evaluate a kernel, traced with symbolic sizes, on padded arrays |
| `stored` | results that keep their padding until something reads them |
"""
