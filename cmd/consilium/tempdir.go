package main

import (
	"os"
	"path/filepath"

	"consilium/node"
)

// ensureTempDir turns to the home where a service may write nowhere else. A trainer's socket, PyTorch and GDCM all need a temporary folder.
func ensureTempDir(home string) error {
	probe, err := os.MkdirTemp("", "consilium")
	if err == nil {
		return os.Remove(probe)
	}
	dir, err := filepath.Abs(filepath.Join(home, "tmp"))
	if err == nil && node.IsHome(home) && os.MkdirAll(dir, 0o700) == nil { // else opening the home gives the cause
		return os.Setenv("TMPDIR", dir)
	}
	return err
}
