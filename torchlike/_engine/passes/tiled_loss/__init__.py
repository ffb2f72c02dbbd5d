"""A language model's head and loss, without the (tokens, vocabulary) arrays and without the rows that are ignored.

| module | job |
|---|---|
| `rewrite` | the pass: chooses the heads, puts the new steps in order, and defers logits that are held |
| `following` | follows the logits of a head, or of heads that meet, through a graph |
| `matching` | follows their gradient too, and makes the new steps |
| `rows` | the kernels that do to a head's rows what was done to its logits |
| `fusing` | the kernel for a head, what is done to its logits, and one use of them |
| `logits` | what an op is given in place of the array |
| `sweeps` | the loops over tiles, as a primitive with its own derivatives |
"""
