package main

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestFullDiskKeepsTheEarlierFile(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "backup.zip")
	if err := os.WriteFile(path, []byte("earlier"), 0o600); err != nil {
		t.Fatal(err)
	}
	err := backupFile(path, true).write(io.Discard, func(w io.Writer) error {
		_, _ = io.WriteString(w, "half of the la")
		return &fs.PathError{Op: "write", Path: w.(*os.File).Name(), Err: syscall.ENOSPC}
	})
	if err == nil || !strings.HasPrefix(err.Error(), path+" cannot be written ("+syscall.ENOSPC.Error()+")") {
		t.Errorf("got the error %v", err)
	}
	entries, _ := os.ReadDir(dir)
	if kept, _ := os.ReadFile(path); string(kept) != "earlier" || len(entries) != 1 {
		t.Errorf("the file holds %q, and the folder %v", kept, entries)
	}
}

func TestFileThatAppearsMeanwhileIsKept(t *testing.T) {
	path := filepath.Join(t.TempDir(), "backup.zip")
	err := backupFile(path, false).write(io.Discard, func(io.Writer) error { return os.WriteFile(path, []byte("another's"), 0o600) })
	if kept, _ := os.ReadFile(path); err == nil || string(kept) != "another's" {
		t.Errorf("got the error %v, and the file holds %q", err, kept)
	}
}
