package main

import (
	"os"
	"path/filepath"
	"testing"

	"consilium/node"
)

func TestWindowsHomeDoesNotRoamAndAnOldOneIsFound(t *testing.T) {
	roaming, local := t.TempDir(), t.TempDir()
	old, fresh := filepath.Join(roaming, "consilium"), filepath.Join(local, "consilium")
	expect := func(system, want string, wantRoams bool) {
		t.Helper()
		if dir, roams := defaultHome(system, roaming, local); dir != want || roams != wantRoams {
			t.Errorf("on %s the home is %s, and roams: %t; want %s", system, dir, roams, want)
		}
	}
	expect("linux", old, false)
	expect("windows", fresh, false)
	if _, err := node.Init(old, node.Settings{Name: "north"}); err != nil {
		t.Fatal(err)
	}
	expect("windows", old, true)
	if err := os.Rename(old, fresh); err != nil {
		t.Fatal(err)
	}
	expect("windows", fresh, false)
}
