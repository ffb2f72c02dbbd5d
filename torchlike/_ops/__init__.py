"""One definition per op: a pure array function and its dtype rule. Knows nothing of Tensor state."""
