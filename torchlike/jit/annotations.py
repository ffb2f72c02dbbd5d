"""The type annotations that TorchScript code uses."""

from __future__ import annotations

from typing import Any, Dict, List, Optional, Tuple, Union  # noqa: F401, UP035


class _OneOrList:
    """`BroadcastingList2[int]` stands for an int, or a list of two."""

    def __class_getitem__(cls, item: Any) -> Any:
        return item | list[item]


BroadcastingList1 = BroadcastingList2 = BroadcastingList3 = _OneOrList
