package node

import (
	"cmp"
	"crypto/rand"
	"encoding/binary"
	"hash/crc32"
	"io"
	"math"
	"os"
	"slices"

	"consilium/aggregate"
	"consilium/model"
	"consilium/model/privacy"
	"consilium/node/charter"
	"consilium/node/internal/home"
	"consilium/node/task"
	"consilium/node/task/tasks"
)

// A learnerMaker lets a test put a learner of its own in the task's place.
type learnerMaker func(*charter.Charter, task.Site) (task.Learner, error)

func tasksLearner(rules *charter.Charter, site task.Site) (task.Learner, error) {
	return tasks.For(rules).Open(site)
}

func (n *Node) makeLearner(head aggregate.Head, rules *charter.Charter) error {
	images, plan, err := n.site.Plan(n.images)
	if err != nil {
		return err
	}
	if err := n.declareEarlier(); err != nil {
		return err
	}
	n.setHeldOut()
	if n.validates = n.home.Validates(); n.validates { // its result is exact, and under privacy stays here
		images, plan = n.images, nil
	}
	old, site := n.learner, n.home.TaskSite(images)
	site.Plan, site.Trainer, site.Device = plan, n.trainer.Load(), n.device.Load()
	if n.learner, err = n.newLearner(rules, site); err != nil {
		return err
	}
	n.tooLarge = n.home.CheckMemory(rules, images)
	n.carryOver(old, head)
	count := n.learner.TrainCount()
	if plan != nil && count > 0 {
		count = plan.Size
		// Each new key tells a size, which the budget must still have room for.
		if !plan.Allows(privacy.Charges{Sizes: home.TimesKeyed(head, n.home.Self.Name), Rounds: head.Participations[n.home.Self.Name], Closed: true}) {
			count = 0
		}
	}
	n.weight = n.weightOf(count)
	return nil
}

// weightOf is what a site with so many training cases offers. One that only validates is in no sum, and a study that makes no model weighs no one.
func (n *Node) weightOf(count int) uint32 {
	switch {
	case n.home.Trains():
		return uint32(min(int64(count), math.MaxUint32))
	case n.validates || !n.holdsCases():
		return 0
	}
	return 1
}

// holdsCases is true of any trainer that has started, since the node cannot see its test cases.
func (n *Node) holdsCases() bool {
	trainer := n.trainer.Load()
	return n.images.Test.Len() > 0 || trainer != nil && trainer.Health().Ready
}

func secretSeed() uint64 {
	var secret [8]byte
	_, _ = rand.Read(secret[:]) // it never fails
	return binary.BigEndian.Uint64(secret[:])
}

// momentsFile has a site's optimiser outlive its node, since a new one's first steps jolt the model.
// It holds a momentsHeader, the optimiser and a checksum. Without it, only that jolt is suffered.
const (
	momentsFile   = "optimiser.bin"
	momentsFormat = 1
)

type momentsHeader struct{ Format, Rollbacks, Round uint32 }

// carryOver gives a new learner the moments of the old one, or at the start those in the file.
// After a rollback it does not, as they may be those of a ruined model.
func (n *Node) carryOver(old task.Learner, head aggregate.Head) {
	before := n.rollbacks
	n.rollbacks = len(slices.DeleteFunc(slices.Clone(head.Motions), func(m aggregate.Motion) bool { return m.Kind != aggregate.Rollback }))
	switch h, ok := n.learner.(task.Heir); {
	case !ok || !n.home.Trains():
	case old == nil:
		n.recallMoments(h.Optimiser(), head.Round+1)
	case n.rollbacks == before && head.Height <= n.view.Load().Head.Height+1: // the heights that it skipped may hold one too
		h.Inherit(old)
	}
}

// keepMoments runs in the work, after it has trained a round.
func (n *Node) keepMoments(round int) error {
	h, ok := n.learner.(task.Heir)
	if !ok || n.home.Settings.Data == "" { // a simulated site is not started again
		return nil
	}
	file, err := os.OpenFile(n.home.Path(momentsFile), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	checksum := crc32.NewIEEE()
	w := io.MultiWriter(file, checksum)
	return cmp.Or(binary.Write(w, binary.LittleEndian, momentsHeader{momentsFormat, uint32(n.rollbacks), uint32(round)}),
		h.Optimiser().Save(w), binary.Write(file, binary.LittleEndian, checksum.Sum32()), file.Close())
}

// recallMoments leaves out those of a round that has been undone since.
func (n *Node) recallMoments(optimiser *model.Optimiser, nextRound int) {
	var header momentsHeader
	file, _ := os.ReadFile(n.home.Path(momentsFile)) // a missing one has no header
	start, err := binary.Decode(file, binary.LittleEndian, &header)
	end := len(file) - crc32.Size
	if err == nil && start <= end && binary.LittleEndian.Uint32(file[end:]) == crc32.ChecksumIEEE(file[:end]) &&
		header.Format == momentsFormat && int(header.Rollbacks) == n.rollbacks && int(header.Round) <= nextRound {
		optimiser.Restore(file[start:end])
	}
}
