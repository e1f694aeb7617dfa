package nn

import (
	"math"
	"slices"
)

// Softmax sets probabilities from one image's logits, and returns log Σ exp(logit).
func Softmax(probabilities, logits []float32) float64 {
	top, sum := float64(slices.Max(logits)), 0.0
	for _, v := range logits {
		sum += math.Exp(float64(v) - top)
	}
	logSum := top + math.Log(sum)
	for i, v := range logits {
		probabilities[i] = float32(math.Exp(float64(v)-top) / sum)
	}
	return logSum
}

// negligible is the size below which a gradient is dropped, before it can breed slow denormal numbers.
const negligible = 1e-12

// CrossEntropy returns the batch's mean loss, each image weighted by its class, and sets grad to its gradient.
func CrossEntropy(grad, logits []float32, labels []int, classWeights []float32) float64 {
	classes, loss := len(classWeights), 0.0
	for i, label := range labels {
		g, z := grad[i*classes:][:classes], logits[i*classes:][:classes]
		weight := classWeights[label] / float32(len(labels))
		loss += float64(weight) * (Softmax(g, z) - float64(z[label]))
		g[label]--
		for c, v := range g {
			g[c] = v * weight
			if max(v, -v) < negligible {
				g[c] = 0
			}
		}
	}
	return loss
}
