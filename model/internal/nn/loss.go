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

// A Loss is cross-entropy, perhaps focal, against targets that may be smoothed.
type Loss struct {
	Focal     bool    // weights each class's term by (1 − p)², so that easy images count for less
	Smoothing float64 // the share of a target that is spread over all classes
}

// term is one class's part of an image's loss, and its slope by the class's log-probability.
func (l Loss) term(logP float64, labelled bool, classes int) (loss float64, slope float32) {
	target := l.Smoothing / float64(classes)
	if labelled {
		target += 1 - l.Smoothing
	}
	if !l.Focal {
		return -target * logP, float32(-target)
	}
	p := math.Exp(logP)
	return -target * (1 - p) * (1 - p) * logP, float32(target * (1 - p) * (2*p*logP - (1 - p)))
}

// Of returns the batch's mean loss, each image weighted by its class, and sets grad to its gradient.
func (l Loss) Of(grad, logits []float32, labels []int, classWeights []float32) float64 {
	classes, loss := len(classWeights), 0.0
	for i, label := range labels {
		g, z := grad[i*classes:][:classes], logits[i*classes:][:classes]
		weight, logSum := classWeights[label]/float32(len(labels)), Softmax(g, z)
		var slopes float32
		for c, v := range z {
			part, slope := l.term(float64(v)-logSum, c == label, classes)
			loss, slopes = loss+float64(weight)*part, slopes+slope
		}
		for c, p := range g {
			_, slope := l.term(float64(z[c])-logSum, c == label, classes)
			v := slope - p*slopes
			if g[c] = v * weight; max(v, -v) < negligible {
				g[c] = 0
			}
		}
	}
	return loss
}

// maxClassWeight is the most that one image can count, in images of the commonest class.
const maxClassWeight = 10

// ClassWeights are inverse frequencies, capped, and scaled so that the mean image weighs 1.
func ClassWeights(counts []int) []float32 {
	weights, commonest := make([]float32, len(counts)), float32(slices.Max(counts))
	var images, total float32
	for c, count := range counts {
		if count > 0 {
			weights[c] = min(commonest/float32(count), maxClassWeight)
			images += float32(count)
			total += float32(count) * weights[c]
		}
	}
	for c := range weights {
		weights[c] *= images / total
	}
	return weights
}
