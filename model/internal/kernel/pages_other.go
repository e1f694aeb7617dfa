//go:build !linux

package kernel

func askHugePages([]float32) {}
