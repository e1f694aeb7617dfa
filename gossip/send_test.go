package gossip

import "testing"

func TestSendReachesOneNeighbourAndNoOther(t *testing.T) {
	t.Parallel()
	sites := openSites(t, 4)
	mesh(t, sites[:3]...)
	from, to, other := sites[0], sites[1], sites[2]
	to.set(func() { to.refusing = true }) // or repair would spread the parcel
	parcel, after := message(1, 1, 3*chunkSize), message(1, 2, 100)
	if !from.Send(publicOf(to.index), 1, parcel) {
		t.Error("a neighbour was taken for none")
	}
	for _, key := range [][]byte{publicOf(0), publicOf(3), publicOf(9), nil} {
		if from.Send(key, 1, message(1, 3, 100)) {
			t.Errorf("%x was taken for a neighbour", key)
		}
	}
	from.Publish(1, after)
	to.await(t, after)
	other.await(t, after)
	if to.count(parcel) != 1 || other.Traffic().Received > chunkSize {
		t.Errorf("it arrived %d times, and another site received %d bytes", to.count(parcel), other.Traffic().Received)
	}
}
