package gossip

import (
	"crypto/sha256"
	"fmt"
	"testing"
)

// BenchmarkRound plays rounds among sites in one process, and reports the bytes received for each
// byte due. With busy set, each site also has a goroutine that never rests, as in training.
func BenchmarkRound(b *testing.B) {
	for _, c := range []struct {
		graph       string
		sites, size int
		busy        bool
	}{
		{"mesh", 5, 100 << 10, false},
		{"mesh", 12, 100 << 10, true},
		{"mesh", 12, 2 << 20, true},
		{"mesh", 3, 50 << 20, true},
		{"mesh", 50, 100 << 10, false},
		{"ring", 7, 100 << 10, false},
		{"star", 7, 100 << 10, false},
	} {
		b.Run(fmt.Sprintf("%s/sites=%d/KiB=%d/busy=%v", c.graph, c.sites, c.size>>10, c.busy), func(b *testing.B) {
			sites := openSites(b, c.sites, func(config *Config) { config.RepairEvery, config.MaxMessage = 0, 64<<20 })
			connect(b, c.graph, sites)
			for _, s := range sites {
				if c.busy {
					go s.spin()
				}
			}
			before, due, height := received(sites), 0, uint64(0)
			for b.Loop() {
				if height++; height == fleeting {
					b.Fatal("a test message's height is one byte; run with -benchtime 5x")
				}
				due += playRound(b, sites, height, c.size) * c.sites * (c.sites - 1)
				for _, s := range sites {
					s.set(func() { delete(s.archive, height-2) })
				}
			}
			b.ReportMetric(float64(received(sites)-before)/float64(due), "received/due")
		})
	}
}

func connect(b *testing.B, graph string, sites []*site) {
	switch graph {
	case "mesh":
		mesh(b, sites...)
	case "ring":
		for i, s := range sites {
			s.dial(b, sites[(i+1)%len(sites)])
		}
		for _, s := range sites {
			s.awaitNeighbours(b, 2)
		}
	case "star":
		for _, s := range sites[1:] {
			s.dial(b, sites[0])
			s.awaitNeighbours(b, 1)
		}
	}
}

func (s *site) spin() {
	for block := make([]byte, 4096); s.ctx.Err() == nil; {
		block[0] = sha256.Sum256(block)[0]
	}
}

func received(sites []*site) (total int64) {
	for _, s := range sites {
		total += s.Traffic().Received
	}
	return total
}
