package query

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/pelletier/go-toml/v2"

	"consilium/aggregate"
	"consilium/node/admin"
	"consilium/node/charter"
)

// DescribeMotion takes the number of members, or zero for a motion that has passed.
func DescribeMotion(p aggregate.Pending, self string, members int) admin.Motion {
	m := p.Motion
	text, words := m.Kind, []string{m.Kind}
	switch m.Kind {
	case aggregate.Add, aggregate.Replace:
		text = fmt.Sprintf("members %s %s (signing_key %.8x…, sealing_key %.8x…)", m.Kind, m.Member.Name, m.Member.Signing, m.Member.Sealing)
		if words = []string{"members", m.Kind, "CARD"}; m.Kind == aggregate.Replace {
			words = slices.Insert(words, 2, m.Member.Name)
		}
	case aggregate.Remove:
		text, words = "members remove "+m.Member.Name, []string{"members", m.Kind, m.Member.Name}
	case aggregate.Rollback, aggregate.Extend:
		text, words = fmt.Sprintf("%s %d", m.Kind, m.Number), append(words, strconv.Itoa(m.Number))
	case aggregate.Begin:
		text, words = fmt.Sprintf("study start %s (%.6x)", m.Setting, m.State), []string{"study", "start", m.Setting}
	case aggregate.Set:
		text, words = "set "+m.Setting, append(words, m.Setting)
	}
	if m.Pause {
		text, words = text+" --pause", append(words, "--pause")
	}
	described := admin.Motion{
		Motion: text, Command: admin.Command(words...),
		Signers: append([]string{}, p.Signers...), SignedHere: slices.Contains(p.Signers, self), Passed: members == 0,
	}
	if members > 0 {
		described.Needed = aggregate.Quorum(members)
	}
	return described
}

// Motions lists what this site has signed: a stopped node hears of no other signature.
func (q *Reader) Motions(context.Context) ([]admin.Motion, error) {
	head, rules, err := q.site.Position()
	if err != nil {
		return nil, err
	}
	signed, err := q.site.Signed(head)
	motions := []admin.Motion{}
	for _, motion := range signed {
		motions = append(motions, DescribeMotion(aggregate.Pending{Motion: motion, Signers: []string{q.home.Self.Name}}, q.home.Self.Name, len(rules.Members)))
	}
	return motions, err
}

// ErrEnded refuses a motion in a study that another has followed.
var ErrEnded = errors.New("that study has ended, as the next has begun; to go on from its model, export that and give it to 'consilium study propose --weights'")

// Sign needs a running node.
func (q *Reader) Sign(context.Context, admin.Request) (admin.Motion, error) {
	if head, _, err := q.site.Position(); err == nil && head.Ended() {
		return admin.Motion{}, ErrEnded
	}
	return admin.Motion{}, errors.New("the node is not running, so a signature could reach no one; start it with 'consilium run', and type this again")
}

// Invitation writes the charter, with today's members and the newcomers that this site has signed for.
func (q *Reader) Invitation(_ context.Context, w io.Writer) error {
	head, rules, err := q.site.Position()
	if err != nil {
		return err
	}
	signed, err := q.site.Signed(head)
	if err != nil {
		return err
	}
	members := rules.Keyring()
	for _, motion := range signed {
		if motion.Kind == aggregate.Add || motion.Kind == aggregate.Replace {
			members = slices.DeleteFunc(members, func(m aggregate.Member) bool { return m.Name == motion.Member.Name })
			members = append(members, motion.Member)
		}
	}
	invitation := *q.home.Founding
	if invitation.Proposal != nil { // its addresses say which kinds of network the newcomer may dial
		invitation.Members = nil
		for _, m := range q.home.Founding.Keyring() {
			invitation.Members = append(invitation.Members, charter.MemberOf(m, q.site.GivenAddresses(m.Signing)))
		}
	}
	for _, m := range members {
		contact := charter.MemberOf(m, q.site.Contacts.Addresses(m.Signing))
		vouched := q.site.GivenAddresses(m.Signing)
		if m == q.home.Self.Keys() {
			contact, vouched = q.home.Self, q.home.Self.Addresses
		}
		invitation.Vouched = append(invitation.Vouched, vouched...)
		invitation.Contacts = append(invitation.Contacts, contact)
	}
	return toml.NewEncoder(w).Encode(invitation)
}
