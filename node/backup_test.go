package node

import (
	"os"
	"path/filepath"
	"testing"

	"consilium/node/charter"
)

func TestRestoreRefusesAFolderWithAnotherSitesKeys(t *testing.T) {
	t.Parallel()
	f := newFederation(t, 3)
	a, b := f.sites[0], f.sites[1]
	f.start(a)
	backup := a.backUp()
	a.stop()
	for _, s := range []*testSite{a, b} {
		check(t, os.RemoveAll(filepath.Join(s.dir, storeDir)))
		check(t, os.Remove(filepath.Join(s.dir, siteFile)))
	}
	refused(t, Restore(t.Context(), b.dir, backup), "another site")
	check(t, Restore(t.Context(), a.dir, backup))
}

func TestRestoreReplacesDamagedWeights(t *testing.T) {
	path := savedModel(t, 1)
	hash, founding := must(charter.HashFile(path)), &charter.Charter{}
	founding.Model.Init = "sha256:" + hash
	unpacked, present := &home{dir: t.TempDir(), founding: founding}, &home{dir: t.TempDir(), founding: founding}
	check(t, unpacked.takeWeights([]string{path}))
	check(t, present.takeWeights([]string{path}))
	check(t, os.Truncate(present.weightsPath(hash), 10))
	check(t, unpacked.moveTo(present.dir))
	if len(present.missingWeights()) > 0 {
		t.Error("the backup's sound weights were dropped for the home's damaged ones")
	}
}
