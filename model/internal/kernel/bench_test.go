package kernel

import (
	"fmt"
	"testing"
)

func BenchmarkConv(b *testing.B) {
	for _, c := range []struct {
		ConvShape
		n int
	}{
		{ConvShape{1, 1, 128, 64, 1, 1, 0, false}, 24}, // within the first-level cache: the ceiling
		{ConvShape{1, 197, 768, 3072, 1, 1, 0, false}, 16},
		{ConvShape{56, 56, 64, 256, 1, 1, 0, false}, 16},
		{ConvShape{14, 14, 1024, 256, 1, 1, 0, false}, 16},
		{ConvShape{56, 56, 64, 64, 3, 1, 1, false}, 16},
		{ConvShape{14, 14, 256, 256, 3, 1, 1, false}, 16},
		{ConvShape{7, 7, 512, 512, 3, 1, 1, false}, 16},
		{ConvShape{224, 224, 3, 64, 7, 2, 3, false}, 16},
	} {
		outH, outW := c.OutSize()
		x, w := random(1, c.n*c.H*c.W*c.In), random(2, c.Out*c.Kernel*c.Kernel*c.In)
		y, dx, dw := Allocate(c.n*outH*outW*c.Out), Allocate(len(x)), Allocate(len(w))
		conv := engine(b, "", 2).NewConv(c.ConvShape)
		conv.SetWeights(w, true)
		for i, run := range []func(){
			func() { conv.Forward(y, x, c.n, Finish{}) }, func() { conv.Backward(dx, nil, y, false) }, func() { conv.Backward(nil, dw, y, false) },
		} {
			b.Run(fmt.Sprint(c.ConvShape, []string{"y", "dx", "dw"}[i]), func(b *testing.B) {
				run()
				for b.Loop() {
					run()
				}
				b.ReportMetric(2*float64(b.N*len(y)*len(w)/c.Out)/float64(b.Elapsed().Nanoseconds()), "GFLOPS")
			})
		}
	}
}
