package nn

import (
	"slices"

	"consilium/model/internal/kernel"
)

// A split cuts rows into parallel tasks. It depends on their shape alone, so sums over it
// come out the same on any number of threads.
type split struct{ rows, tasks int }

func splitRows(rows, cols int) split {
	const leastFloats, leastRows, mostTasks = 1 << 13, 8, 32
	return split{rows, max(1, min(rows*cols/leastFloats, rows/leastRows, mostTasks))}
}

// split gives each image a task of its own if its sums are needed apart.
func (p *Pass) split(s Shape) split {
	if p.ByImage.Data != nil {
		return split{p.N * s.pixels(), p.N}
	}
	return splitRows(p.N*s.pixels(), s.C)
}

// of goes on through the batch, if the split is that of one image.
func (s split) of(task int) (first, end int) {
	return task * s.rows / s.tasks, (task + 1) * s.rows / s.tasks
}

// sums holds two sums for each channel, from each of some tasks.
type sums struct {
	parts  []float32
	totals []float64
}

func (s *sums) reset(tasks, channels int) {
	s.totals = slices.Grow(s.totals[:0], 2*channels)[:2*channels]
	clear(kernel.Resize(&s.parts, tasks*2*channels))
}

func (s *sums) part(task int) []float32 { return s.parts[task*len(s.totals):][:len(s.totals)] }

func (s *sums) rows(task int) (first, second kernel.Rows) {
	return kernel.Row(s.part(task)), kernel.Row(s.part(task)[len(s.totals)/2:])
}

// total adds up the parts in their order.
func (s *sums) total() (first, second []float64) {
	clear(s.totals)
	for task := range len(s.parts) / len(s.totals) {
		for c, v := range s.part(task) {
			s.totals[c] += float64(v)
		}
	}
	return s.totals[:len(s.totals)/2], s.totals[len(s.totals)/2:]
}

// give hands the two sums to two parameters as their gradients. The second may be empty.
func (s *sums) give(p *Pass, first, second Param) {
	s.total()
	for half, param := range [...]Param{first, second} {
		narrow(p.gradient(param), s.totals[half*first.Len:])
		for i, rows := 0, p.imageGradients(param); i < p.N && rows.Data != nil; i++ {
			copy(rows.From(i, 0).Data[:param.Len], s.part(i)[half*first.Len:])
		}
	}
}

func narrow(dst []float32, src []float64) {
	for i := range dst {
		dst[i] = float32(src[i])
	}
}
