package node

import (
	"encoding/binary"
	"hash/crc32"
	"os"
	"slices"

	"consilium/aggregate"
	"consilium/model"
)

// momentsFile has a site's optimiser outlive its node, since a new one's first steps jolt the model.
// It holds a momentsHeader, the optimiser and a checksum. Without it, only that jolt is suffered.
const (
	momentsFile   = "optimiser.bin"
	momentsFormat = 1
)

type momentsHeader struct{ Format, Rollbacks, Round uint32 }

// carryOver gives a new learner the moments of the old one, or at the start those in the file.
// After a rollback it does not, as they may be those of a ruined model.
func (n *Node) carryOver(old learner, head aggregate.Head) {
	before := n.rollbacks
	n.rollbacks = len(slices.DeleteFunc(slices.Clone(head.Motions), func(m aggregate.Motion) bool { return m.Kind != aggregate.Rollback }))
	switch h, ok := n.learner.(heir); {
	case !ok:
	case old == nil:
		n.recallMoments(h.optimiser(), head.Round+1)
	case n.rollbacks == before && head.Height <= n.view.Load().Head.Height+1: // the heights that it skipped may hold one too
		h.inherit(old)
	}
}

// keepMoments runs in the work, after it has trained a round.
func (n *Node) keepMoments(round int) error {
	h, ok := n.learner.(heir)
	if !ok || n.settings.Data == "" { // a simulated site is not started again
		return nil
	}
	file, _ := binary.Append(nil, binary.LittleEndian, momentsHeader{momentsFormat, uint32(n.rollbacks), uint32(round)}) // its size is fixed
	file = h.optimiser().Append(file)
	return os.WriteFile(n.path(momentsFile), binary.LittleEndian.AppendUint32(file, crc32.ChecksumIEEE(file)), 0o600)
}

// recallMoments leaves out those of a round that has been undone since.
func (n *Node) recallMoments(optimiser *model.Optimiser, nextRound int) {
	var header momentsHeader
	file, _ := os.ReadFile(n.path(momentsFile)) // a missing one has no header
	start, err := binary.Decode(file, binary.LittleEndian, &header)
	end := len(file) - crc32.Size
	if err == nil && start <= end && binary.LittleEndian.Uint32(file[end:]) == crc32.ChecksumIEEE(file[:end]) &&
		header.Format == momentsFormat && int(header.Rollbacks) == n.rollbacks && int(header.Round) <= nextRound {
		optimiser.Restore(file[start:end])
	}
}
