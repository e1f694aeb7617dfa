package nn

import "slices"

// BackwardFromFeatures is Backward from the gradient of what Features gave. It leaves the last layer's own gradient as it is.
func (n *Network) BackwardFromFeatures(p *Pass, dFeatures []float32) {
	below := n.steps[:len(n.steps)-2]
	features := n.steps[len(below)].in[0]
	copy(features.grad, dFeatures)
	features.hasGrad = true
	n.backward(p, below)
}

func (n *Network) backward(p *Pass, steps []step) {
	for i, s := range slices.Backward(steps) {
		if n.layout.active[i] {
			s.backward(p)
			for _, v := range s.in {
				v.hasGrad = true
			}
		}
	}
}
