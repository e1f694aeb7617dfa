package aggregate

import (
	"fmt"
	"testing"

	"consilium/aggregate/codec"
)

// BenchmarkSlicedRound counts the bytes of the messages that a site receives in a round, apart from the vectors in them.
func BenchmarkSlicedRound(b *testing.B) {
	parts := [...]string{
		kindOffer: "offers", kindShares: "shares", kindContribution: "slices", kindPiece: "slices", kindSum: "slices",
		kindProposal: "votes", kindPrevote: "votes", kindPrecommit: "votes", kindReveal: "votes",
	}
	for _, members := range []int{10, 25, 50} {
		b.Run(fmt.Sprint(members), func(b *testing.B) {
			received := map[string]int{}
			for b.Loop() {
				clear(received)
				w := newSlicedWorld(b, members, 1)
				w.config.Tensors = []codec.Tensor{{Len: 1000}}
				w.train = func(_ *site, work *Work) ([]float32, Scores) {
					return work.Weights, Scores{Counts: make([]int64, maxTestSites), Sums: []int64{0}}
				}
				once := onceEach()
				w.tamper = func(from, to *site, raw []byte) [][]byte {
					arriving := once(from, to, raw)
					if h, _ := parseHeader(raw); arriving != nil && h.Height == 1 && h.Kind != kindStatus {
						_, body := parse(raw)
						received[parts[h.Kind]] += len(raw) - vectorBytes([]*message{{body: body}})
					}
					return arriving
				}
				w.runUntil(atHeight(2))
			}
			for part, total := range received {
				b.ReportMetric(float64(total/members), part+"-B")
			}
		})
	}
}
