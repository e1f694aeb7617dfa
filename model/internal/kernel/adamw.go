package kernel

import "math"

// tinyMoment is where a moment stops decaying. Denormal numbers, which lie a little
// further down, are many times slower on some CPUs.
const tinyMoment = 1e-30

// AdamW holds the coefficients of one step of that optimiser:
//
//	m = Beta1·m + (1−Beta1)·g
//	v = Beta2·v + (1−Beta2)·g²
//	w = Keep·w − Rate·m/(√v + Epsilon)
//
// The caller folds bias correction into Rate and Epsilon.
type AdamW struct{ Beta1, Beta2, Keep, Rate, Epsilon float32 }

// Step updates the weights w and the moments m and v from the gradient g. Calls may run in parallel.
func (e *Engine) Step(a AdamW, w, g, m, v []float32) {
	g, m, v = g[:len(w)], m[:len(w)], v[:len(w)]
	done := e.isa.vectorised(len(w))
	if done > 0 {
		e.isa.adamW(&w[0], &g[0], &m[0], &v[0], done,
			a.Beta1, 1-a.Beta1, a.Beta2, 1-a.Beta2, a.Keep, a.Rate, a.Epsilon, tinyMoment)
	}
	for i := done; i < len(w); i++ {
		m[i] = a.Beta1*m[i] + (1-a.Beta1)*g[i]
		if max(m[i], -m[i]) < tinyMoment {
			m[i] = 0
		}
		v[i] = max(a.Beta2*v[i]+(1-a.Beta2)*g[i]*g[i], tinyMoment)
		w[i] = a.Keep*w[i] - a.Rate*m[i]/(float32(math.Sqrt(float64(v[i])))+a.Epsilon)
	}
}
