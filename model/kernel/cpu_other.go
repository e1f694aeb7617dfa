//go:build !amd64

package kernel

func accelerated() []*isa { return nil }
