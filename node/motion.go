package node

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"consilium/aggregate"
	"consilium/node/admin"
	"consilium/node/charter"
	"consilium/node/internal/home"
	"consilium/node/internal/query"
	"consilium/node/task/tasks"
	"consilium/store"
)

var errStarting = errors.New("the node is still starting; type this again when 'consilium status' no longer says so")

// Motions lists the motions that have signatures and have not passed.
func (n *Node) Motions(ctx context.Context) ([]admin.Motion, error) {
	v := n.view.Load()
	if v == nil {
		return n.Reader.Motions(ctx)
	}
	motions := []admin.Motion{}
	for _, pending := range v.Motions {
		motions = append(motions, query.DescribeMotion(pending, n.home.Self.Name, len(v.rules.Members)))
	}
	return motions, nil
}

// Sign checks a motion and adds this site's signature. If that makes a quorum, it waits a moment to tell the outcome.
func (n *Node) Sign(ctx context.Context, request admin.Request) (signed admin.Motion, err error) {
	v := n.view.Load()
	if v == nil {
		return signed, errStarting
	}
	var target *store.Checkpoint
	if request.Kind == aggregate.Rollback {
		if target, err = n.rollbackTarget(ctx, v, request.Number); err != nil {
			return signed, err
		}
	}
	var motion aggregate.Motion
	var passed int
	done := make(chan struct{})
	select {
	case <-ctx.Done():
		return signed, ctx.Err()
	case <-n.left:
		return signed, query.ErrEnded
	case n.calls <- func() (fatal error) {
		defer close(done)
		passed = len(n.view.Load().Head.Motions)
		var newcomer []charter.Member
		if motion, newcomer, err = n.draft(request, target); err != nil {
			return nil
		}
		if n.passedWithout(motion) {
			signed = query.DescribeMotion(aggregate.Pending{Motion: motion}, n.home.Self.Name, 0)
		} else if err = n.check(motion); err == nil {
			signed, fatal = n.sign(motion, newcomer, target)
			err = fatal
		}
		return fatal
	}:
	}
	if <-done; err != nil || signed.Passed || len(signed.Signers) < signed.Needed {
		return signed, err
	}
	return n.awaitOutcome(ctx, signed, motion, passed)
}

// outcomePatience is enough for a motion to pass, unless it must wait for a round.
const outcomePatience = 3 * time.Second

// awaitOutcome follows a motion that has a quorum, and was signed when this many had passed. Another may have one too, and only one of them passes.
func (n *Node) awaitOutcome(ctx context.Context, signed admin.Motion, motion aggregate.Motion, passed int) (admin.Motion, error) {
	for end := time.Now().Add(outcomePatience); ctx.Err() == nil && time.Now().Before(end); time.Sleep(10 * time.Millisecond) {
		motions := n.view.Load().Head.Motions
		if len(motions) <= passed {
			continue
		}
		if signed.Passed = motions[passed] == motion; !signed.Passed {
			return signed, errors.New(lapse(motion, motions[passed]))
		}
		break
	}
	return signed, nil
}

func lapse(lapsed, passed aggregate.Motion) string {
	words := func(m aggregate.Motion) string {
		return query.DescribeMotion(aggregate.Pending{Motion: m}, "", 0).Motion
	}
	return fmt.Sprintf("the motion '%s' has lapsed, because '%s' passed first; if it is still wanted, the admins must each type it again", words(lapsed), words(passed))
}

// settleSignatures notes what became of the waiting motions when one passed.
func (n *Node) settleSignatures(passed aggregate.Motion) {
	n.missed, n.live.lapsed = &passed, nil
	for _, p := range n.view.Load().Motions {
		switch {
		case p.Motion == passed:
			if slices.Contains(p.Signers, n.home.Self.Name) {
				n.missed = nil
			}
		case p.Motion.Kind == aggregate.Begin && n.view.Load().Head.Stage == aggregate.Done: // the node signs it again by itself
		default:
			n.live.lapsed = append(n.live.lapsed, lapse(p.Motion, passed))
			n.note("At %s, %s.", n.home.Self.Name, lapse(p.Motion, passed))
		}
	}
}

// passedWithout spares the admin who types a command after the quorum did from
// starting, say, a second extension. Typing it once more does start one.
func (n *Node) passedWithout(motion aggregate.Motion) bool {
	if n.missed == nil || *n.missed != motion {
		return false
	}
	n.missed = nil
	return !slices.ContainsFunc(n.view.Load().Motions, func(p aggregate.Pending) bool { return p.Motion == motion })
}

// draft puts a request in the one form that every admin's must take.
func (n *Node) draft(r admin.Request, target *store.Checkpoint) (motion aggregate.Motion, newcomer []charter.Member, err error) {
	motion.Kind = r.Kind
	switch r.Kind {
	case aggregate.Pause, aggregate.Resume:
	case aggregate.Add, aggregate.Replace:
		card, err := charter.DecodeCard(bytes.NewReader(r.Card))
		if err != nil {
			return motion, nil, fmt.Errorf("the card: %w", err)
		}
		if r.Kind == aggregate.Replace && card.Name != r.Name {
			return motion, nil, fmt.Errorf("the card is that of %s, not of %s; the new home must be made with 'consilium init --name' and the old name", card.Name, r.Name)
		}
		motion.Member, newcomer = card.Keys(), []charter.Member{card}
	case aggregate.Remove:
		motion.Member.Name = r.Name
	case aggregate.Extend:
		motion.Number = r.Number
	case aggregate.Set:
		settings := n.live.rules.Settings
		key, err := tasks.Set(&settings, r.Setting)
		if err == nil && !key.Movable {
			err = fmt.Errorf("%s is fixed for the life of a federation; use 'consilium extend' for more rounds, and a new charter for the rest", key.Key)
		}
		motion.Setting = key.Key + "=" + key.Value
		return motion, nil, cmp.Or(err, tasks.CheckUse(&settings, key))
	case aggregate.Begin:
		motion, err = n.draftBeginning(r.Name)
	case aggregate.Rollback:
		motion.Number, motion.Pause, motion.State = r.Number, r.Pause, target.Hash
	default:
		err = fmt.Errorf("there is no motion %q", r.Kind)
	}
	return motion, newcomer, err
}

// rollbackTarget returns the checkpoint itself. Every signer must hold it, or a
// rollback could be decided that nobody can apply.
func (n *Node) rollbackTarget(ctx context.Context, v *view, number int) (*store.Checkpoint, error) {
	h, err := query.ReadHistory(ctx, n.site)
	if err != nil {
		return nil, err
	}
	stored, err := n.site.Store.Checkpoints()
	if err != nil {
		return nil, err
	}
	target, err := h.RollbackTarget(number, stored, v.Motions)
	if err != nil {
		return nil, err
	}
	if state, err := n.site.Checkpoint(target); state != nil || err != nil {
		return &store.Checkpoint{Hash: target, State: state}, err
	}
	var members []aggregate.Key
	for _, m := range v.rules.Members {
		members = append(members, m.SigningKey)
	}
	fetched := n.neighbours.Fetch(ctx, v.network, v.awake(members), nil, &target)
	if fetched.Checkpoint == nil {
		err = fmt.Errorf("neither this site nor a neighbour holds the checkpoint of round %d; choose one that 'consilium checkpoints' lists", number)
	}
	return fetched.Checkpoint, err
}

// check refuses a motion that would change nothing, or leave an unsound charter.
func (n *Node) check(motion aggregate.Motion) error {
	head := n.view.Load().Head
	var names []string
	for _, m := range n.live.rules.Members {
		names = append(names, m.Name)
	}
	known := slices.Contains(names, motion.Member.Name)
	switch members, former := n.site.Roll(head); {
	case !home.HasKey(members, n.home.Self.SigningKey):
		return errors.New("this site is no member, so its signature does not count; see 'consilium status'")
	case head.Ended():
		return query.ErrEnded
	case motion.Kind == aggregate.Add && known:
		return fmt.Errorf("%s is a member already; to give it new keys, use 'consilium members replace'", motion.Member.Name)
	case (motion.Kind == aggregate.Remove || motion.Kind == aggregate.Replace) && !known:
		return fmt.Errorf("there is no member %q; the members are %s", motion.Member.Name, strings.Join(names, ", "))
	case motion.Kind == aggregate.Replace && slices.Contains(n.live.rules.Keyring(), motion.Member):
		return fmt.Errorf("%s has these keys already; give the card of its new home", motion.Member.Name)
	case home.HasKey(former, motion.Member.Signing):
		return fmt.Errorf("these keys of %s were put out, and cannot come back; have it run 'consilium init' in a new home, and send the new card", motion.Member.Name)
	case motion.Kind == aggregate.Pause && head.Resting():
		return errors.New("the federation is paused already; 'consilium resume' lets it go on")
	case motion.Kind == aggregate.Resume && !head.Resting():
		return errors.New("the federation is not paused; 'consilium status' says what it waits for")
	case motion.Kind == aggregate.Extend && (motion.Number < 1 || motion.Number > charter.MaxRounds-n.live.rules.Rounds):
		return fmt.Errorf("the run cannot be extended by %d rounds; give a number from 1 to %d", motion.Number, charter.MaxRounds-n.live.rules.Rounds)
	}
	amended, err := tasks.Amend(n.live.rules, motion)
	if err == nil && amended.Train.Batch > n.live.rules.Train.Batch {
		err = n.home.CheckMemory(amended, n.images)
	}
	return err
}

func (n *Node) sign(motion aggregate.Motion, newcomer []charter.Member, target *store.Checkpoint) (admin.Motion, error) {
	err := errors.Join(n.site.KeepSigned(n.view.Load().Head, n.machine.Sign(motion), target), n.site.Contacts.Note(newcomer...))
	n.live.lapsed = nil
	v := n.publish()
	i := slices.IndexFunc(v.Motions, func(p aggregate.Pending) bool { return p.Motion == motion })
	return query.DescribeMotion(v.Motions[i], n.home.Self.Name, len(n.live.rules.Members)), err
}
