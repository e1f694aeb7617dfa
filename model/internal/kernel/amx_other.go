//go:build amd64 && !linux

package kernel

func usableAMX() *amxFuncs { return nil }
