package query

import "consilium/model/metrics"

// result is nil for a round that was not tested.
func (h *History) result(number int) *metrics.Result {
	m := h.test(number)
	if m == nil {
		return nil
	}
	return new(metrics.NewResult(*m))
}
