"""A priority queue: a binary heap of HEAP_ITEM. Highest priority first, then lowest item."""

from graftboost.core.base.arrays import Array
from graftboost.core.compute.jit import bookkeeping, inlined


@inlined
def _precedes(priority: float, item: int, other_priority: float, other_item: int) -> bool:
    return (priority > other_priority) | ((priority == other_priority) & (item < other_item))


@bookkeeping
def push(heap: Array, size: int, priority: float, item: int) -> None:
    """Add to a heap of `size` items."""
    place = size
    while place > 0:
        above = heap[(place - 1) // 2]
        if not _precedes(priority, item, above.priority, above.item):
            break
        heap[place] = above
        place = (place - 1) // 2
    heap[place].priority, heap[place].item = priority, item


@bookkeeping
def pop(heap: Array, size: int) -> int:
    """Remove and return the first of `size` items."""
    first: int = heap[0].item
    priority, item = heap[size - 1].priority, heap[size - 1].item
    place = 0
    while 2 * place + 1 < size - 1:
        child = 2 * place + 1
        left, right = heap[child], heap[child + 1]
        child += (child + 1 < size - 1) & _precedes(
            right.priority, right.item, left.priority, left.item
        )
        if _precedes(priority, item, heap[child].priority, heap[child].item):
            break
        heap[place] = heap[child]
        place = child
    heap[place].priority, heap[place].item = priority, item
    return first
