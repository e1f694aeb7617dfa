"""The node's random numbers, so that a heat map's ties and controls fall as they do there."""

MASK = 2**64 - 1
MULTIPLIER = 2549297995355413924 << 64 | 4865540595714422341
INCREMENT = 6364136223846793005 << 64 | 1442695040888963407


class PCG:
    """PCG-DXSM, with Lemire's method for a bounded number."""

    def __init__(self, high: int, low: int) -> None:
        self._state = high << 64 | low

    def _next(self) -> int:
        self._state = (self._state * MULTIPLIER + INCREMENT) % 2**128
        high = self._state >> 64
        high = (high ^ high >> 32) * 0xDA942042E4DD58B5 & MASK
        return (high ^ high >> 48) * (self._state & MASK | 1) & MASK

    def _below(self, bound: int) -> int:
        if bound & (bound - 1) == 0:
            return self._next() & (bound - 1)
        while (product := self._next() * bound) & MASK < 2**64 % bound:
            pass
        return product >> 64

    def permutation(self, count: int) -> list[int]:
        order = list(range(count))
        for i in range(count - 1, 0, -1):
            j = self._below(i + 1)
            order[i], order[j] = order[j], order[i]
        return order
