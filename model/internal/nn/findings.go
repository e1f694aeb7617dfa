package nn

// OfFindings is Of for images that are marked 1 or 0 for each finding, which has one logit. A negative mark is unknown, and has no loss.
// It returns the mean over the findings. The gradient is of their sum, so that each learns as fast as it would alone.
func (l Loss) OfFindings(grad, logits []float32, marks [][]int8) (loss float64) {
	share := 1 / float32(len(marks))
	pair, weights := make([]float32, 2), []float32{share, share}
	for image, own := range marks {
		for finding, mark := range own {
			at := image*len(own) + finding
			if grad[at] = 0; mark >= 0 {
				loss += l.Of(pair, []float32{0, logits[at]}, []int{int(mark)}, weights) / float64(len(own))
				grad[at] = pair[1]
			}
		}
	}
	return loss
}
