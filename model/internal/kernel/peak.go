package kernel

import (
	"slices"
	"time"
)

// Peak is the most arithmetic that the engine's threads would do in a second, on operands that stay in the cache.
// It is one thread's best of many short tries, which go on for the given time, times the threads.
func (e *Engine) Peak(trying time.Duration) (flops float64) {
	const m, n, k = 192, widestPanel, amxSteps * amxDepth / 2
	values, c := slices.Repeat([]float32{1.1}, m*k), make([]float32, m*n)
	multiply := func() {
		e.isa.multiply(&product{a: values, b: values, c: c, m: m, n: n, k: k, aRow: k, aCol: 1, bRow: n, cRow: n})
	}
	if panel := panelFloats(k); e.isa.splits(n, k) {
		split := e.splitWhole(new([]float32), factor{Rows: Rows{values, k}, width: m, k: k})
		multiply = func() {
			e.isa.multiplyStrips(&splitProduct{
				a: split, b: split, c: Rows{c, n}, m: m, n: n, offsets: stepOffsets[:k/amxDepth], aPanel: panel, aLow: tileFloats, bPanel: panel,
			})
		}
	}
	for begin := time.Now(); flops == 0 || time.Since(begin) < trying; {
		start := time.Now()
		multiply()
		flops = max(flops, 2*m*n*k/max(time.Since(start), time.Microsecond).Seconds())
	}
	return flops * float64(e.Threads)
}
