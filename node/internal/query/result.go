package query

import "consilium/model/metrics"

// result is of the model that export writes for a round, and nil if that was not tested.
func (h *History) result(number int) *metrics.Result {
	_, test := h.at(number).exported()
	if test == nil {
		return nil
	}
	findings := h.at(number).finish.found()
	r := metrics.SummedResult(*h.metrics(test), findings.TestCounts, findings.TestVariances)
	if r.BySite = []metrics.SiteResult{}; number == h.chosen() {
		r.BySite = h.bySite()
	}
	if findings.Usable() {
		r.SetThresholds(findings.Thresholds())
	}
	return &r
}

func (h *History) test(number int) *metrics.Metrics {
	if r := h.result(number); r != nil {
		return &r.Metrics
	}
	return nil
}
