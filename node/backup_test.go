package node

import (
	"os"
	"path/filepath"
	"testing"

	"consilium/node/internal/home"
)

func TestRestoreRefusesAFolderWithAnotherSitesKeys(t *testing.T) {
	t.Parallel()
	f := newFederation(t, 3, large)
	a, b := f.sites[0], f.sites[1]
	f.start(a)
	backup := a.backUp()
	a.stop()
	for _, s := range []*testSite{a, b} {
		check(t, os.RemoveAll(filepath.Join(s.dir, home.StoreDir)))
		check(t, os.Remove(filepath.Join(s.dir, home.SiteFile)))
	}
	refused(t, Restore(t.Context(), b.dir, backup), "another site")
	check(t, Restore(t.Context(), a.dir, backup))
}
