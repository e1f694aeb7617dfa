package nn

import (
	"cmp"
	"slices"
)

// A purpose says which gradients a pass must yield.
type purpose struct {
	learning, mapping bool
	branch            int
}

// A slot is a stretch of the arena, for each image, from one moment to another. Step i goes
// forward at moment i, and the steps then go backward in reverse order.
type slot struct{ at, size, from, until int }

const slotUnit = 16 // floats in a cache line

func (s *slot) of(arena []float32, images int, v *Value) []float32 {
	if s == nil {
		return nil
	}
	return arena[images*s.at:][:images*v.Len()]
}

// A layout puts all activations and gradients in one arena, where each takes the place of some
// that are no longer needed. Its lists go by step.
type layout struct {
	data, grad []*slot
	active     []bool // the step goes backward
	size       int
}

// Floats is the memory that one image takes, in training or else in inference.
func (n *Network) Floats(training bool) int { return n.layoutFor(purpose{learning: training}).size }

func (n *Network) layoutFor(p purpose) *layout {
	if n.layouts[p] != nil {
		return n.layouts[p]
	}
	count := len(n.steps)
	l := &layout{data: make([]*slot, count), grad: make([]*slot, count), active: make([]bool, count)}
	back := func(i int) int { return 2*count - i }
	mapped := func(v *Value) bool { return p.mapping && v == n.sources[p.branch].at }
	wanted := func(v *Value) bool { return l.active[v.number] || mapped(v) }
	lastReader, needed := make([]int, count), make([]int, count)
	for i, s := range n.steps {
		l.active[i] = p.learning && s.trained || slices.ContainsFunc(s.in, wanted)
		for _, v := range s.in {
			lastReader[v.number], needed[v.number] = i, max(needed[v.number], i)
		}
		if mapped(s.out) || i == count-1 {
			needed[i] = back(0)
		}
		for _, v := range s.keeps {
			if mapped(s.out) {
				needed[v.number] = back(0)
			} else if l.active[i] {
				needed[v.number] = max(needed[v.number], back(i))
			}
		}
	}

	var slots []*slot
	occupy := func(s *slot, v *Value, from, until int) *slot {
		if s == nil {
			s = &slot{size: (v.Len() + slotUnit - 1) / slotUnit * slotUnit, from: from}
			slots = append(slots, s)
		}
		s.until = max(s.until, until)
		return s
	}
	for i := 1; i < count; i++ {
		if x := n.steps[i].overwrites; x != nil && needed[x.number] == i {
			l.data[i] = l.data[x.number]
		}
		from := i
		if n.steps[i].early {
			from--
		}
		l.data[i] = occupy(l.data[i], n.steps[i].out, from, needed[i])
	}
	lastReader[count-1] = count
	for i := count - 1; i > 0; i-- {
		v := n.steps[i].out
		if !wanted(v) {
			continue
		}
		if reader := lastReader[i]; reader < count && slices.Contains(n.steps[reader].shares, v) {
			l.grad[i] = l.grad[reader]
		} else if reader < count && n.steps[reader].recycles == v && needed[i] == back(reader) {
			l.grad[i] = l.data[i]
		}
		until := back(i)
		if mapped(v) {
			until = back(0)
		}
		l.grad[i] = occupy(l.grad[i], v, back(lastReader[i]), until)
	}
	l.size, n.layouts[p] = place(slots), l
	return l
}

// place puts each slot, the largest first, at the lowest offset that is free for its time.
func place(slots []*slot) (size int) {
	slices.SortStableFunc(slots, func(a, b *slot) int { return cmp.Compare(b.size, a.size) })
	var placed []*slot // by offset
	for _, s := range slots {
		for _, other := range placed {
			if other.from <= s.until && s.from <= other.until && other.at < s.at+s.size {
				s.at = max(s.at, other.at+other.size)
			}
		}
		i, _ := slices.BinarySearchFunc(placed, s.at, func(other *slot, at int) int { return cmp.Compare(other.at, at) })
		placed, size = slices.Insert(placed, i, s), max(size, s.at+s.size)
	}
	return size
}
