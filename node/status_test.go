package node

import (
	"slices"
	"testing"

	"consilium/node/admin"
)

func TestAStoppedMemberIsMissedLongBeforeItIsLeftOut(t *testing.T) {
	t.Parallel()
	f := newFederation(t, 3, "rounds=1", "exchange.dropout_after=30m")
	f.start(f.sites...)
	finish(t, 1, f.sites...)
	f.sites[2].stop()
	await(t, "the loss of c alone", f.sites[:1], func(admin.Status) bool {
		peers := slices.DeleteFunc(must(f.sites[0].Peers(t.Context())), func(p admin.Peer) bool { return p.Connected })
		return len(peers) == 1 && peers[0].Name == "c"
	})
}
