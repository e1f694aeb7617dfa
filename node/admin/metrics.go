package admin

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// snapshot is the metrics of one scrape.
type snapshot []prometheus.Metric

func (snapshot) Describe(chan<- *prometheus.Desc) {}

func (s snapshot) Collect(metrics chan<- prometheus.Metric) {
	for _, m := range s {
		metrics <- m
	}
}

// add takes at most one label, and then its value.
func (s *snapshot) add(kind prometheus.ValueType, name, help string, value float64, label ...string) {
	desc := prometheus.NewDesc("consilium_"+name, help, label[:len(label)/2], nil)
	if m, err := prometheus.NewConstMetric(desc, kind, value, label[len(label)/2:]...); err == nil { // a label may not be UTF-8
		*s = append(*s, m)
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

func serveMetrics(site Site) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		status, statusErr := site.Status(r.Context())
		peers, err := site.Peers(r.Context())
		if err := cmp.Or(statusErr, err); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		registry := prometheus.NewRegistry()
		registry.MustRegister(measure(status, peers), collectors.NewGoCollector())
		promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError}).ServeHTTP(w, r)
	}
}

func measure(status Status, peers []Peer) (s snapshot) {
	const gauge, counter = prometheus.GaugeValue, prometheus.CounterValue
	s.add(gauge, "round", "Rounds finished.", float64(status.Round))
	s.add(gauge, "rounds", "Rounds planned.", float64(status.Rounds))
	s.add(gauge, "phase", "The node's phase, as in status.", 1, "phase", status.Phase)
	s.add(gauge, "healthy", "Whether the site can train, as in /healthz.", oneIf(len(status.Faults) == 0))
	for _, cause := range causes {
		has := slices.ContainsFunc(status.Faults, func(f Fault) bool { return f.Cause == cause })
		s.add(gauge, "fault", "Why the site cannot train.", oneIf(has), "cause", string(cause))
	}
	s.add(gauge, "site_notices", "Ways in which the shared model serves this site badly.", float64(len(status.Notices)))
	s.add(counter, "records_total", "Records in the chain.", float64(status.Height))
	s.add(counter, "alerts_total", "Alerts of the trust gate.", float64(len(status.Alerts)))
	s.add(counter, "sent_bytes_total", "Bytes sent to other members.", float64(status.BytesSent))
	s.add(counter, "received_bytes_total", "Bytes received from other members.", float64(status.BytesReceived))
	for reason, count := range status.Dropped {
		s.add(counter, "dropped_messages_total", "Messages dropped.", float64(count), "reason", reason)
	}
	for _, p := range peers {
		if !p.Newcomer {
			s.add(gauge, "peer_connected", "Whether a member can be heard.", oneIf(p.Connected), "site", p.Name)
			s.add(gauge, "peer_awaited", "Whether the round waits for a member.", oneIf(slices.Contains(status.WaitingFor, p.Name)), "site", p.Name)
		}
	}
	if status.Trainer != nil {
		s.add(gauge, "trainer_ready", "Whether the trainer runs, with the federation's model.", oneIf(status.Trainer.Ready))
	}
	if status.Budget != nil {
		s.add(gauge, "epsilon_spent", "Privacy spent.", *status.Epsilon)
		s.add(gauge, "epsilon_accepted", "The privacy budget.", status.Budget.Epsilon)
	}
	if r := status.LastScored; r != nil {
		if r.Validation.Classifies() {
			s.add(gauge, "validation_macro_f1", "The federation's, in the last round scored.", r.Validation.MacroF1)
			s.add(gauge, "validation_loss", "The federation's, in the last round scored.", r.Validation.Loss)
		}
		for _, score := range r.Validation.Others() {
			s.add(gauge, "validation_score", "The federation's, in the last round scored.", score.Value, "name", score.Name)
		}
		if r.Faithfulness != nil {
			s.add(gauge, "faithfulness", "The federation's, in the last round scored.", *r.Faithfulness)
			s.add(gauge, "deletion_auc", "The federation's, in the last round scored.", *r.DeletionAUC)
		}
	}
	return s
}
